"""The saved model: JSON and plain arrays in a zip file, which runs no code and holds no ids."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from featurebank.bank.layout import FeatureSet
from featurebank.classify.heads import HEADS, Head
from featurebank.classify.transform import Transform
from featurebank.compute.processes import start_in_worker
from featurebank.errors import FeaturebankError
from featurebank.spec import FeatureSpec
from featurebank.support.files import PathLike, is_model, refuse_bank, replacing
from featurebank.targets.rule import Rule

FORMAT = "featurebank-model"
FORMAT_VERSION = 2
CHECK_ROWS = 8


@dataclass(frozen=True)
class Part:
    """Some columns of a feature set, with all that is needed to compute it again."""

    name: str
    made: FeatureSet
    columns: np.ndarray


@dataclass(frozen=True)
class Description:
    features: str
    select: str
    balance: str
    head: str
    params: dict[str, Any]
    classes: tuple[str, ...]
    positive: str | None
    metric: str
    rule: Rule
    usual_distance: float  # from the training mean; 99% of held-out samples lay within it
    versions: dict[str, str]


@dataclass(frozen=True)
class Model:
    description: Description
    parts: tuple[Part, ...] = field(repr=False)
    transform: Transform = field(repr=False)
    head: Head = field(repr=False)
    seen: np.ndarray = field(repr=False)  # sorted hashes of the training pixels, for `evaluate`

    @property
    def classes(self) -> tuple[str, ...]:
        return self.description.classes

    @property
    def cutoffs(self) -> dict[str, float]:
        """The class is predicted whose probability is the largest multiple of its cut-off."""
        return self.description.rule.cutoffs(self.classes)

    @property
    def extracted(self) -> dict[str, FeatureSet]:
        """The sets that can be computed from files. The others were imported."""
        return {part.name: part.made for part in self.parts if part.made.spec}

    def answer(self, features: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Class numbers and calibrated probabilities, for rows like those of `Bank.features`."""
        rows = np.asarray(features, np.float32)
        if rows.ndim != 2 or rows.shape[1] != len(self.transform.mean):
            raise FeaturebankError(
                f"This model takes rows of {len(self.transform.mean)} features "
                f"({self.description.features}), not an array of shape {rows.shape}."
            )
        logits = _logits(self.head, self.transform.apply(rows))
        return self.description.rule.decide(logits), self.description.rule.probabilities(logits)

    def predict_features(self, features: ArrayLike) -> np.ndarray:
        return np.array(self.classes, object)[self.answer(features)[0]]

    def save(self, path: PathLike) -> None:
        noise = np.random.default_rng(0).normal(size=(CHECK_ROWS, len(self.transform.mean)))
        spread = np.where(np.isfinite(self.transform.scale), self.transform.scale, 0)
        check_rows = (self.transform.mean + noise * spread).astype(np.float32)
        arrays = {
            **{f"transform/{f.name}": getattr(self.transform, f.name) for f in fields(Transform)},
            **{f"head/{name}": array for name, array in self.head.state_.items()},
            **{f"parts/{n}/probe": part.made.probe for n, part in enumerate(self.parts)},
            **{f"parts/{n}/columns": part.columns for n, part in enumerate(self.parts)},
            "seen": self.seen,
            "check/rows": check_rows,
            "check/logits": _logits(self.head, self.transform.apply(check_rows)),
        }
        parts = [_Made(p.name, p.made.spec, p.made.names, p.made.runtimes) for p in self.parts]
        header = msgspec.to_builtins(_Header(FORMAT, FORMAT_VERSION, self.description, parts))
        header["model"]["cutoffs"] = self.cutoffs  # for people to read: they follow from the rule
        with (
            replacing(Path(path)) as draft,
            zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr("model.json", msgspec.json.format(msgspec.json.encode(header)))
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)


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
    model: Description
    parts: list[_Made]


def _logits(head: Head, rows: np.ndarray) -> np.ndarray:
    return start_in_worker(head.logits, rows)() if head.openmp == "booster" else head.logits(rows)


def _under(folder: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(folder): array for k, array in arrays.items() if k.startswith(folder)}


def restored_head(description: Description, state: dict[str, np.ndarray], width: int) -> Head:
    head = HEADS[description.head](**description.params)
    return head.restore(state, np.arange(len(description.classes)), width)


def load_model(path: PathLike) -> Model:
    """Open a `model.fbm`, and make sure that it still gives the answers it was saved with."""
    file = Path(path) / "model.fbm" if Path(path).is_dir() else Path(path)
    with opened_model(file) as (header, arrays):
        transform = Transform(**_under("transform/", arrays))
        head = restored_head(header.model, _under("head/", arrays), transform.width)
        parts = tuple(
            Part(
                made.name,
                FeatureSet(made.spec, made.names, arrays[f"parts/{n}/probe"], made.runtimes),
                arrays[f"parts/{n}/columns"],
            )
            for n, made in enumerate(header.parts)
        )
        logits = _logits(head, transform.apply(arrays["check/rows"]))
        stored = arrays["check/logits"]
        unchanged = np.allclose(logits, stored, rtol=1e-3, atol=1e-3 * np.ptp(stored))
        model = Model(header.model, parts, transform, head, arrays["seen"])
    if not unchanged:
        versions = ", ".join(f"{name} {number}" for name, number in header.model.versions.items())
        raise FeaturebankError(
            f"{file} no longer gives its stored answers for its check rows: it was altered, or a "
            f"library has changed. Fit it again, or go back to {versions}."
        )
    return model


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
