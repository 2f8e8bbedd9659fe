"""What a saved model holds. Its head is not restored, so torch and the boosters stay unloaded."""

from pathlib import Path
from typing import Any

import msgspec

from featurebank.classify.model import read_model
from featurebank.errors import FeaturebankError


def model_info(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise FeaturebankError(f"There is no model at {file}. `run`, `sweep` and `tune` save one.")
    try:
        header, arrays = read_model(file)
        sets = {
            part.name: {
                "columns": len(arrays[f"parts/{n}/columns"]),
                "spec": msgspec.to_builtins(part.spec),
                "runtimes": list(part.runtimes),
            }
            for n, part in enumerate(header.parts)
        }
    except FeaturebankError:
        raise
    except Exception as error:  # damage can surface in zipfile, msgspec or numpy
        raise FeaturebankError(
            f"The model {file} is corrupted ({error!s:.200}). Copy it again."
        ) from error
    return msgspec.to_builtins(header.model) | {
        "cutoffs": header.model.rule.cutoffs(header.model.classes),
        "feature_sets": sets,
        "format_version": header.format_version,
    }
