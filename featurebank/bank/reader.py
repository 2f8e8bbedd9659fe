"""Opening and reading a bank."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import h5py
import msgspec
import numpy as np

from featurebank.bank import layout
from featurebank.bank.file import BankFile
from featurebank.bank.layout import FeatureSet, Index, texts
from featurebank.bank.parts import StoredParts
from featurebank.errors import FeaturebankError, look_up
from featurebank.options import PathLike
from featurebank.options.objects import as_path
from featurebank.spec import FeatureSpec, gives_rows_of
from featurebank.support.findings import present_in

T = TypeVar("T")

SHOWN = ("id", "label", "group", "split")
BLOCK_BYTES = 32 << 20
FIRST_RULES = (
    "This bank's patients were found by featurebank 0.1, which could divide them. Run `extract` "
    "again; no feature is computed twice."
)


class BankRows(np.ndarray):
    """Rows that remember their bank, so that a model which reads parts can find theirs."""

    bank: Path | None = None

    def __array_finalize__(self, source: np.ndarray | None) -> None:
        self.bank = getattr(source, "bank", None)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from rows is an ordinary array or number."""
        return result[()] if return_scalar else result


class Bank:
    """A bank as it was when opened. Features are read on request, and no file is held open."""

    def __init__(self, path: PathLike) -> None:
        path = as_path(path, "bank", "a Bank or its path")
        self.path = path / "bank.h5" if path.is_dir() else path  # as `run` left it
        self.file = BankFile(self.path)
        with self.file.open() as file:
            _check_format(file, self.path)
            self.index = _read_index(file)
            groups = dict(file["features"])
            self.sets = {name: _read_set(group) for name, group in groups.items()}
            self.present = {name: _read_present(group) for name, group in groups.items()}
            self.part_counts = {name: _read_counts(group) for name, group in groups.items()}
            lengths = {len(group["values"]) for group in groups.values()}
            lengths |= set(map(len, self.part_counts.values()))
            if lengths.union(map(len, self.index.samples.values())) != {len(self.index)}:
                raise ValueError("its tables differ in length")

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"<Bank {self.path}: {len(self.index)} samples; {', '.join(self.sets)}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        info, head = self.info(), {name: self.index.samples[name] for name in SHOWN}
        sets = pd.DataFrame(info["details"]).T.reindex(columns=["rows", "parts"])
        sets = sets.assign(columns=pd.Series(info["feature_sets"]))
        samples = pd.DataFrame(head | self.index.columns).to_html(max_rows=10)
        groups = f"{info['groups'] or 'unknown'} {layout.UNITS[info['unit']]}"
        title = f"Bank {self.path}: {len(self.index)} samples, {groups}"
        return f"<p>{html.escape(title)}</p>{sets.to_html()}{samples}"

    @property
    def ids(self) -> np.ndarray:
        return self.index.ids

    @property
    def labels(self) -> np.ndarray:
        return self.index.samples["label"]

    @property
    def groups(self) -> np.ndarray:
        return self.index.samples["group"]

    @property
    def splits(self) -> np.ndarray:
        return self.index.samples["split"]

    def locate(self, features: str) -> list[tuple[str, np.ndarray]]:
        """The stored sets and their columns that `a`, `a:final` or `a+b` stands for."""
        choices = {name: (name, np.arange(len(held.names))) for name, held in self.sets.items()}
        for name, held in self.sets.items():
            final = [i for i, n in enumerate(held.names) if re.search(r"(^|_)final_\d+$", n)]
            if final and not name.endswith(":final"):
                choices.setdefault(f"{name}:final", (name, np.array(final)))
        return _look_up_sets(features, choices)

    def names(self, features: str) -> list[str]:
        sets = self.locate(features)
        return [
            (f"{name}/" if len(sets) > 1 else "") + self.sets[name].names[column]
            for name, columns in sets
            for column in columns
        ]

    def features(
        self, features: str, rows: np.ndarray | None = None, *, augmented: bool = False
    ) -> np.ndarray:
        """The matrix of `a`, `a:final` or `a+b`. Rows that a set lacks are NaN."""
        rows = np.arange(len(self.index)) if rows is None else rows
        array = "augmented" if augmented else "values"
        sets = self.locate(features)
        blocks = [self.take(name, array, rows, columns) for name, columns in sets]
        values = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=-1)
        if augmented or not any(self.has_parts(name) for name, _ in sets):
            return values
        traced = values.view(BankRows)
        traced.bank = self.path.resolve()
        return traced

    def has_parts(self, name: str) -> bool:
        """Whether this is a stored set, and every one of its rows has its parts."""
        return name in self.sets and bool(
            self.sets[name].parts and self.part_counts[name][self.present[name]].all()
        )

    def parts(self, name: str) -> StoredParts:
        """Each sample's patches or frames, which are read when they are asked for."""
        if not (kind := look_up("feature set", name, self.sets).parts):
            raise FeaturebankError(f"'{name}' has no parts. Extract it again with --patches.")
        file, counts = BankFile(self.path.resolve(), self.file.identity), self.part_counts[name]
        return StoredParts(
            file, name, kind, np.arange(len(counts)), counts.cumsum() - counts, counts
        )

    def facts(self, name: str, fact: str) -> np.ndarray:
        """One of the PICTURE_FACTS of a set that has a spec; zeros for the rows that it lacks."""
        return self.take(name, fact, np.arange(len(self.index)))

    def holds(self, name: str, spec: FeatureSpec | None) -> bool:
        """Whether it has a set of this name whose rows the spec would make."""
        return name in self.sets and gives_rows_of(self.sets[name].spec, spec)

    def arrays(self, name: str) -> list[str]:
        """Those of the SET_ARRAYS that a set has."""
        with self.file.open() as file:
            return [array for array in layout.SET_ARRAYS if array in file["features"][name]]

    def take(
        self, name: str, array: str, rows: np.ndarray, columns: np.ndarray | None = None
    ) -> np.ndarray:
        """The given rows of one of a set's arrays, read a block at a time."""
        with self.file.open() as file:
            stored = file["features"][name][array]
            last = slice(None) if columns is None or len(columns) == stored.shape[-1] else columns
            taken = np.empty((len(rows), *stored[:0][..., last].shape[1:]), stored.dtype)
            block_of_row = rows // rows_per_block(stored.shape[1:], stored.dtype)
            for block in np.unique(block_of_row):
                places = np.flatnonzero(block_of_row == block)
                low, high = rows[places].min(), rows[places].max()
                taken[places] = stored[low : high + 1][rows[places] - low][..., last]
            return taken

    def info(self) -> dict[str, Any]:
        def count(values: Iterable[str]) -> dict[str, int]:
            return dict(sorted(Counter(filter(None, values)).items()))

        return {
            "samples": len(self.index),
            "classes": count(name for label in self.labels for name in present_in(label)),
            "unlabelled": int((self.labels == "").sum()),
            "groups": len(count(self.groups)),
            "groups_from": self.index.groups_from,
            "unit": self.index.unit,
            "splits": count(self.splits),
            "columns": list(self.index.columns),
            "feature_sets": {name: len(held.names) for name, held in self.sets.items()},
            "details": {
                name: {
                    "rows": int(self.present[name].sum()),
                    "spec": msgspec.to_builtins(held.spec),
                    "runtimes": list(held.runtimes),
                    "seconds": held.seconds,
                    "parts": held.parts,
                    "rows_with_parts": int(np.count_nonzero(self.part_counts[name])),
                }
                for name, held in self.sets.items()
            },
            "skipped": [{"id": id, "reason": why} for id, why in self.index.skipped.items()],
        }


def open_bank(path: PathLike) -> Bank:
    return Bank(path)


def check_features(wanted: Iterable[str], path: Path, coming: Iterable[str]) -> None:
    """Refuse what `locate` will not find, once the `coming` sets have joined the bank at `path`."""
    names = [*coming, *(Bank(path).sets if path.exists() else ())]
    for features in wanted:
        _look_up_sets(features, dict.fromkeys([*names, *(f"{name}:final" for name in names)]))


def _look_up_sets(features: str, choices: Mapping[str, T]) -> list[T]:
    return [look_up("feature set", part.strip(), choices) for part in features.split("+")]


def rows_per_block(shape: tuple[int, ...], dtype: np.dtype, size: int = BLOCK_BYTES) -> int:
    return max(1, size // max(1, int(np.prod(shape)) * dtype.itemsize))


def _check_format(file: h5py.File, path: Path) -> None:
    # `format` is the one text without a checksum, so it is not read where `selection` vouches.
    if "format" not in list(file.attrs) or (
        "selection" not in list(file) and _attribute(file, "format") != layout.FORMAT
    ):
        raise FeaturebankError(f"{path} is an HDF5 file of another program, not a bank.")
    if file.attrs["format_version"] > layout.FORMAT_VERSION:
        raise FeaturebankError(f"{path} was made by a newer featurebank. Upgrade to open it.")
    links: list[tuple[str, Any]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    for name, link in links:
        item = file[name] if isinstance(link, h5py.HardLink) else None
        if item is None or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
            raise FeaturebankError(f"{path} is refused: '{name}' points to data outside itself.")


def _attribute(group: h5py.Group, name: str) -> str:
    text = np.asarray(group.attrs.get(name, "")).item()
    return text.decode() if isinstance(text, bytes) else str(text)


def _read_texts(dataset: h5py.Dataset) -> np.ndarray:
    return texts([value.decode() for value in dataset[()].ravel().tolist()]).reshape(dataset.shape)


def _read_index(file: h5py.File) -> Index:
    def read(name: str, default: Any) -> np.ndarray:
        return _read_texts(file[name]) if name in file else texts(default)

    blank, groups_from = [""] * len(file["samples/id"]), _attribute(file, "groups_from")
    first_rules = "selection" in file and groups_from not in ("", "exam", "--group-pattern")
    return Index(
        samples={name: read(f"samples/{name}", blank) for name in layout.SAMPLE_TEXTS},
        columns=dict(zip(read("columns/names", []), read("columns/values", []), strict=True)),
        skipped=dict(zip(read("skipped/id", []), read("skipped/reason", []), strict=True)),
        groups_from=groups_from,
        unit=_attribute(file, "unit") or ("exam" if groups_from == "exam" else "patient"),
        warnings=tuple(read("warnings", [FIRST_RULES] * first_rules)),
        choices=file["selection"][()].tobytes().decode() if "selection" in file else "",
        shard=_attribute(file, "shard"),
        label_column=_attribute(file, "label_column"),
        left_out=msgspec.json.decode(_attribute(file, "left_out") or "{}", type=dict[str, int]),
    )


def _read_set(group: h5py.Group) -> FeatureSet:
    ours, version = "probe" in group, int(group.file.attrs["format_version"])
    spec = msgspec.json.decode(_attribute(group, "spec"), type=FeatureSpec) if ours else None
    runtimes = tuple(_attribute(group, "runtimes").splitlines())
    return FeatureSet(
        spec=spec and spec.migrated(version).computed_on(runtimes),
        names=tuple(_read_texts(group["names"])),
        probe=group["probe"][()] if ours else np.empty(0, np.float32),
        runtimes=runtimes,
        seconds=float(group.attrs.get("seconds", 0)),
        # Only ours: a model could not compute another program's for new samples.
        parts=msgspec.convert(_attribute(group, "parts") * ours, layout.PartKind),
    )


def _read_counts(group: h5py.Group) -> np.ndarray:
    return group["parts/counts"][()] if "parts" in group else np.zeros(len(group["values"]), int)


def _read_present(group: h5py.Group) -> np.ndarray:
    if "present" in group:
        return group["present"][()].astype(bool)
    return ~np.isnan(group["values"][:, 0])
