"""What a saved model holds. Its head is not restored, so torch and the boosters stay unloaded."""

from pathlib import Path
from typing import Any

import msgspec

from featurebank.classify.model import opened_model


def model_info(file: Path) -> dict[str, Any]:
    with opened_model(file) as (header, arrays):
        sets = {
            part.name: {
                "columns": len(arrays[f"parts/{n}/columns"]),
                "spec": msgspec.to_builtins(part.spec),
                "runtimes": list(part.runtimes),
            }
            for n, part in enumerate(header.parts)
        }
    return msgspec.to_builtins(header.model) | {
        "cutoffs": header.model.rule.cutoffs(header.model.classes),
        "feature_sets": sets,
        "format_version": header.format_version,
    }
