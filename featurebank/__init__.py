"""Classify medical images from cached features, with scores that hold on new patients.

Names load on first use, so that importing featurebank costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from featurebank.errors import FeaturebankError, UsageError

if TYPE_CHECKING:
    from featurebank.bank.export import export_bank as export_bank
    from featurebank.bank.merge import merge_banks as merge_banks
    from featurebank.bank.reader import open_bank as open_bank
    from featurebank.classify.model import load_model as load_model
    from featurebank.extract.update import extract_features as extract_features
    from featurebank.workflows.apply import evaluate as evaluate
    from featurebank.workflows.apply import predict as predict
    from featurebank.workflows.compare import cv_folds as cv_folds
    from featurebank.workflows.from_bank import sweep as sweep
    from featurebank.workflows.from_bank import tune_head as tune_head
    from featurebank.workflows.importing import import_features as import_features
    from featurebank.workflows.preview import preview as preview
    from featurebank.workflows.run import demo as demo
    from featurebank.workflows.run import run_recipe as run_recipe

_MODULES = {
    "cv_folds": "workflows.compare",
    "demo": "workflows.run",
    "evaluate": "workflows.apply",
    "export_bank": "bank.export",
    "extract_features": "extract.update",
    "import_features": "workflows.importing",
    "load_model": "classify.model",
    "merge_banks": "bank.merge",
    "open_bank": "bank.reader",
    "predict": "workflows.apply",
    "preview": "workflows.preview",
    "run_recipe": "workflows.run",
    "sweep": "workflows.from_bank",
    "tune_head": "workflows.from_bank",
}

__all__ = ["FeaturebankError", "UsageError"]
__all__ += list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'featurebank' has no attribute '{name}'")
    return getattr(importlib.import_module(f"featurebank.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
