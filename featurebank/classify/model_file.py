"""model.fbm: JSON and plain arrays in a zip file. docs/formats.md gives its layout."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from featurebank.bank.layout import FeatureSet
from featurebank.classify.heads import HEADS
from featurebank.classify.model import Description, Input, Member, Model
from featurebank.classify.transform import Transform
from featurebank.errors import FeaturebankError
from featurebank.options import PathLike
from featurebank.spec import FeatureSpec
from featurebank.support.files import is_model, refuse_bank, replacing
from featurebank.targets import Classes
from featurebank.targets.rule import Rule

FORMAT = "featurebank-model"
FORMAT_VERSION = 2
CHECK_ROWS = 8


@dataclass(frozen=True)
class _Stored(Description):
    params: dict[str, Any]
    classes: tuple[str, ...]
    positive: str | None
    rule: Rule


@dataclass(frozen=True)
class _Made:
    name: str
    spec: FeatureSpec | None
    names: tuple[str, ...]
    runtimes: tuple[str, ...]


@dataclass(frozen=True)
class _Header:
    format: str
    format_version: int
    model: _Stored
    parts: list[_Made]  # the model's inputs


def save_model(model: Model, path: Path) -> None:
    [member] = model.members  # this version of the format has room for one
    transform = member.transform
    noise = np.random.default_rng(0).normal(size=(CHECK_ROWS, len(transform.mean)))
    spread = np.where(np.isfinite(transform.scale), transform.scale, 0)
    check_rows = (transform.mean + noise * spread).astype(np.float32)
    arrays = {
        **{f"transform/{name}": array for name, array in vars(transform).items()},
        **{f"head/{name}": array for name, array in member.head.state_.items()},
        **{f"parts/{n}/probe": each.made.probe for n, each in enumerate(model.inputs)},
        **{f"parts/{n}/columns": each.columns for n, each in enumerate(model.inputs)},
        "seen": model.seen,
        "check/rows": check_rows,
        "check/logits": model.logits(check_rows),
    }
    stored = _Stored(
        **vars(model.description),
        params=member.head.get_params(),
        classes=model.classes,
        positive=model.target.positive,
        rule=model.rule,
    )
    made = [_Made(i.name, i.made.spec, i.made.names, i.made.runtimes) for i in model.inputs]
    header = msgspec.to_builtins(_Header(FORMAT, FORMAT_VERSION, stored, made))
    header["model"]["cutoffs"] = model.cutoffs  # for people to read: they follow from the rule
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("model.json", msgspec.json.format(msgspec.json.encode(header)))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def load_model(path: PathLike) -> Model:
    """Open a `model.fbm`, and make sure that it still gives the answers it was saved with."""
    file = Path(path) / "model.fbm" if Path(path).is_dir() else Path(path)
    with opened_model(file) as (header, arrays):
        stored, transform = header.model, Transform(**_under("transform/", arrays))
        target, head = Classes(stored.classes, stored.positive), HEADS[stored.head](**stored.params)
        head.restore(_under("head/", arrays), np.arange(target.width), transform.width)
        inputs = tuple(
            Input(
                made.name,
                FeatureSet(made.spec, made.names, arrays[f"parts/{n}/probe"], made.runtimes),
                arrays[f"parts/{n}/columns"],
            )
            for n, made in enumerate(header.parts)
        )
        description = msgspec.convert(vars(stored), Description)
        members = (Member(transform, head),)
        model = Model(description, target, members, stored.rule, inputs, arrays["seen"])
        logits, expected = model.logits(arrays["check/rows"]), arrays["check/logits"]
        unchanged = np.allclose(logits, expected, rtol=1e-3, atol=1e-3 * np.ptp(expected))
    if not unchanged:
        versions = ", ".join(f"{name} {number}" for name, number in stored.versions.items())
        raise FeaturebankError(
            f"{file} no longer gives its stored answers for its check rows: it was altered, or a "
            f"library has changed. Fit it again, or go back to {versions}."
        )
    return model


def _under(folder: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(folder): array for k, array in arrays.items() if k.startswith(folder)}


@contextmanager
def opened_model(file: Path) -> Iterator[tuple[_Header, dict[str, np.ndarray]]]:
    """The header and arrays. Whatever fails while they are used is put down to damage."""
    if not file.is_file():
        raise FeaturebankError(f"There is no model at {file}. `run`, `sweep` and `tune` save one.")
    try:
        yield _read(file)
    except FeaturebankError:
        raise
    except Exception as error:  # damage can surface in zipfile, numpy or a booster
        raise FeaturebankError(
            f"The model {file} is corrupted ({error!s:.200}). Copy it again."
        ) from error


def _read(file: Path) -> tuple[_Header, dict[str, np.ndarray]]:
    refuse_bank(file)
    foreign = FeaturebankError(f"{file} is not a featurebank model. Give a model.fbm.")
    if not is_model(file):
        raise foreign
    if not zipfile.is_zipfile(file):
        raise FeaturebankError(f"The model {file} is truncated. Copy it again.")
    with zipfile.ZipFile(file) as archive:
        header = msgspec.json.decode(archive.read("model.json"))
        if header.get("format") != FORMAT:
            raise foreign
        if header["format_version"] > FORMAT_VERSION or header["model"]["head"] not in HEADS:
            raise FeaturebankError(f"{file} was made by a newer featurebank. Upgrade to open it.")
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    stored = msgspec.convert(header, _Header)
    parts = [
        replace(p, spec=p.spec and p.spec.migrated(stored.format_version)) for p in stored.parts
    ]
    return replace(stored, parts=parts), arrays
