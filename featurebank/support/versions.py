"""Which code a result came from."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

LIBRARIES = (
    *("featurebank", "numpy", "scipy", "scikit-learn", "imbalanced-learn"),
    *("xgboost-cpu", "xgboost", "lightgbm", "catboost", "optuna"),
    *("torch", "timm", "transformers", "skops", "openvino", "pillow"),
)


@cache
def library_versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


@cache
def code_version() -> str:
    """Changes with any library or any line of featurebank, so that saved work is never stale."""
    digest = hashlib.sha256(repr(library_versions()).encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
