"""`extract`: stage one, from a folder to a bank."""

import re
from pathlib import Path
from typing import Any

from featurebank.bank.reader import Bank
from featurebank.errors import UsageError
from featurebank.extract.update import update_bank
from featurebank.options import ExtractOptions, ShardOptions, check_names, pick
from featurebank.support.files import PathLike


def extract_features(data: PathLike = "data", output: PathLike = "bank.h5", **options: Any) -> Bank:
    """Extract features from the files under `data` into a bank, or add to the one that is there.

    Takes the options of `featurebank extract`, with underscores: `backbone="resnet18"`.
    """
    check_names(options, ExtractOptions, ShardOptions)
    shard = _shard(pick(ShardOptions, options).shard)
    return update_bank(Path(data), Path(output), pick(ExtractOptions, options), shard)


def _shard(text: str | None) -> str:
    if text is None:
        return ""
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 0 to N-1, such as 0/4, not '{text}'.")
    return f"{int(match[1])}/{int(match[2])}"
