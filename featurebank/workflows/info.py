"""`info`: what a saved model holds. A bank describes itself."""

from pathlib import Path
from typing import Any

import msgspec

from featurebank.support.files import is_model


def model_file_at(path: Path) -> Path | None:
    """A folder of results stands for its bank, or else for its model."""
    if is_model(path / "model.fbm") and not (path / "bank.h5").exists():
        return path / "model.fbm"
    return path if is_model(path) or (path.suffix == ".fbm" and not path.is_dir()) else None


def model_info(file: Path) -> dict[str, Any]:
    """Its head is not restored, so torch and the boosters stay unloaded."""
    from featurebank.classify.model_file import opened_model  # a bank need not wait for this

    with opened_model(file) as (header, arrays):
        sets = {
            part.name: {
                "columns": len(arrays[f"parts/{n}/columns"]),
                "spec": msgspec.to_builtins(part.spec),
                "runtimes": list(part.runtimes),
                "parts": part.reads,
            }
            for n, part in enumerate(header.parts)
        }
        target, rule = header.model.question(), header.model.as_rule(header.model.rule)
    return msgspec.to_builtins(header.model) | {
        "predicts": target.described,
        "answers": target.rule_text(rule),
        "cutoffs": rule.cutoffs(target.classes),
        "card": header.card,
        "feature_sets": sets,
        "format_version": header.format_version,
    }
