"""`extract`: stage one, from a folder to a bank."""

import re
from pathlib import Path

from featurebank.bank.reader import Bank
from featurebank.data.listed import as_data, refuse_rows
from featurebank.errors import UsageError, offer
from featurebank.extract.encoders.backbones import DEFAULT_BACKBONE
from featurebank.extract.plan import set_names
from featurebank.extract.update import update_bank
from featurebank.options import ExtractOptions
from featurebank.options.calls import ExtractCall, takes
from featurebank.options.provenance import options_for


@takes(ExtractCall)
def extract_features(call: ExtractCall) -> Bank:
    """Extract features from `data` into the bank `output`, or add to that bank.

    `data` is a folder, a file, an array of images, or a list of arrays, PIL images or paths.
    """
    options, shard = call.only(ExtractOptions), _shard(call.shard)
    if options.patches is not None and Path(call.output).is_file():
        _check_meant(Bank(call.output), options)
    refuse_rows(call.data, None, "`import_features` makes a bank of them.")
    return update_bank(as_data(call.data), Path(call.output), options, shard)


def _check_meant(bank: Bank, options: ExtractOptions) -> None:
    """A bare --patches would start on the default network, where a stored set may be meant."""
    specs = {name: held.spec for name, held in bank.sets.items() if held.spec}
    if specs and not (options.backbone or options.texture or specs.keys() & set_names(options)):
        choices = [(name, options_for(name, spec)) for name, spec in specs.items()]
        choices.append(("a new set", [f"--backbone={DEFAULT_BACKBONE}"]))
        raise UsageError(f"Whose parts are meant? Add the options of that set:{offer(choices)}")


def _shard(text: str | None) -> str:
    if text is None:
        return ""
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 0 to N-1, such as 0/4, not '{text}'.")
    return f"{int(match[1])}/{int(match[2])}"
