"""`extract`: stage one, from a folder to a bank."""

import re
from pathlib import Path

from featurebank.bank.reader import Bank
from featurebank.errors import UsageError
from featurebank.extract.update import update_bank
from featurebank.options import ExtractOptions
from featurebank.options.calls import ExtractCall, takes


@takes(ExtractCall)
def extract_features(call: ExtractCall) -> Bank:
    """Extract features from the files under `data` into the bank `output`, or add to that bank."""
    options, shard = call.only(ExtractOptions), _shard(call.shard)
    return update_bank(Path(call.data), Path(call.output), options, shard)


def _shard(text: str | None) -> str:
    if text is None:
        return ""
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 0 to N-1, such as 0/4, not '{text}'.")
    return f"{int(match[1])}/{int(match[2])}"
