"""Every option, defined once for the command line, the Python functions and the recipes."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Protocol, TypeVar

import msgspec

from featurebank.errors import UsageError
from featurebank.options.objects import Passed as Passed
from featurebank.spec import Readout, Volumes

Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]
PathLike = str | os.PathLike[str]
T = TypeVar("T")

if TYPE_CHECKING:  # an option may be given in more forms than the one that it is kept in

    class Several(Generic[T]):
        def __get__(self, options: object, owner: type) -> tuple[T, ...]: ...
        def __set__(self, options: object, value: T | str | Sequence[T]) -> None: ...

    class OrObjects:
        def __get__(self, options: object, owner: type) -> tuple[str, ...]: ...
        def __set__(self, options: object, value: object) -> None: ...

    class Folds:
        def __get__(self, options: object, owner: type) -> int | Passed: ...
        def __set__(
            self, options: object, value: "int | Pairs | _Splitter | Array | Passed"
        ) -> None: ...

    class _Splitter(Protocol):
        def get_n_splits(self, *arguments: Any) -> int: ...

    class Array(Protocol):
        def __array__(self) -> Any: ...

    Pairs = Iterable[tuple[Any, Any]] | Sequence[int]
    File = PathLike
    Values = Any
else:
    Several, File, OrObjects, Values = tuple[T, ...], str, tuple[str, ...], str
    Folds = Annotated[int, msgspec.Meta(ge=2)]

Names = Several[str]

FOLDS = 5
LOCAL_DIR = "local-dir:"  # before the folder of a backbone
UNDOABLE = ("per_frame", "masks", "patches")  # switches that --no-... turns off


def option(default: Any, text: str, metavar: str | None = None, python: str = "") -> Any:
    """`{heads}` and the like in the text stand for the names that `featurebank list` gives.

    `python` adds what only a program can pass. Without a text, the command line lacks the option.
    """
    return field(default=default, metadata={"help": text, "metavar": metavar, "python": python})


@dataclass(kw_only=True)
class ColumnOptions:
    id_column: str | None = option(None, "The table's column that names the files.", "NAME")
    label_column: Names = option((), "The table's column of labels, or one per finding.", "NAMES")
    group_column: str | None = option(None, "The table's column of patients.", "NAME")
    split_column: str | None = option(None, "The table's column of splits or sites.", "NAME")


@dataclass(kw_only=True)
class RowOptions(ColumnOptions):
    group_pattern: str | None = option(
        None, "Its first capture group, in the id or --group-column, is the patient.", "REGEX"
    )
    ungrouped: bool = option(False, "Treat each sample as a patient of its own.")
    exact_labels: bool = option(False, "Keep labels apart that differ only in case, as Aa and aa.")


@dataclass(kw_only=True)
class LabelOptions(RowOptions):
    labels: OrObjects = option(
        (), "Table of labels: CSV, TSV or Excel.", "FILE", "Or a DataFrame, or a label per image."
    )
    groups: Values | None = option(None, "", python="The patient of each image.")
    label_pattern: str | None = option(
        None, "Its first capture group, in the id or --label-column, is the label.", "REGEX"
    )
    where: Names = option((), "Use only these rows, as in view=PA,AP or age>=18.", "COLUMN=A,B")
    recode: Names = option((), "Rename or merge labels. An empty NEW unlabels.", "OLD=NEW")


@dataclass(kw_only=True)
class FileOptions:
    include: Names = option((), "Use only the files that match.", "GLOB")
    exclude: Names = option((), "Leave out the files that match.", "GLOB")
    pixel_microns: Annotated[float, msgspec.Meta(ge=0.01, le=100)] | None = option(
        None, "A pixel's side, for slides that state none: about 0.5 at 20x.", "N"
    )


@dataclass(kw_only=True)
class ViewOptions:
    """What a backbone sees."""

    backbone: OrObjects = option(
        (),
        "Networks: {backbones}; or timm:NAME, hf-hub:ORG/NAME or local-dir:FOLDER. "
        "[default: dinov2_s]",
        "NAMES",
        "Or a torch module.",
    )
    texture: Literal["glcm", "glcm9"] | None = option(None, "Texture statistics: 16 or nine.")
    preprocess: Names = option(
        (), "Filters, as in median:size=5,bbhe: {filters}; or none.", "FILTERS"
    )
    size: Annotated[int, msgspec.Meta(ge=16, le=2048)] | None = option(
        None, "The side that frames are resized to. [default: the backbone's own]", "N"
    )
    window: str = option("auto", "CENTRE,WIDTH, a CT preset such as lung, or per-file.", "WINDOW")
    plane: str = option("acquired", "Slice volumes as axial, coronal or sagittal.", "PLANE")
    frames: Count | None = option(None, "Take N evenly spaced frames, not all.", "N")
    volumes: Volumes = option("all", "Which volumes of a 4-D file to read.")
    per_frame: bool = option(False, "A row per frame, not per exam.")
    masks: bool = option(False, "Look only at the region that each image's mask marks.")
    tile_microns: Annotated[float, msgspec.Meta(ge=0, le=10_000)] | None = option(
        None, "The side of a slide's tiles; 0 takes no file for a slide. [default: 112]", "N"
    )
    tiles: Count | None = option(None, "Take N of a slide's tiles at random, not all.", "N")


@dataclass(kw_only=True)
class JobOptions:
    jobs: Count | None = option(None, "Cores to use. [default: all]", "N")
    cluster: str | None = option(None, "Do the work on this Dask scheduler.", "ADDRESS")
    device: str = option("auto", "For networks: auto, cpu, cuda, cuda:N or mps.", "DEVICE")


@dataclass(kw_only=True)
class RuntimeOptions(JobOptions):
    weights: OrObjects = option(
        (), "A file or folder of weights per backbone.", "FILE", "Or the module that was one."
    )
    precision: Literal["auto", "fp32", "fp16", "bf16", "int8"] = option(
        "auto", "The network's arithmetic. auto is int8 where that is safe, or fp16 on CUDA."
    )
    strict: bool = option(False, "Stop at an unreadable file instead of skipping it.")


@dataclass(kw_only=True)
class ExtractOptions(RuntimeOptions, FileOptions, LabelOptions, ViewOptions):
    mean: Several[float] = option(
        (), "What the weights expect to be taken from pixels of 0 to 1.", "R,G,B"
    )
    std: Several[float] = option((), "The deviation that pixels are then divided by.", "R,G,B")
    readout: Readout = option("depths", "What to read out of the network.")
    pool: str = option("auto", "How frames become one row: even:N, max or mean.", "POOL")
    augment: Annotated[int, msgspec.Meta(ge=0, le=100)] = option(
        0, "Augmentations of each sample, for training only.", "N"
    )
    patches: bool | None = option(
        None, "Keep each sample's patches, frames or tiles, for `attention`. [default: if they fit]"
    )
    name: str | None = option(None, "The feature set's name.", "NAME")
    prune: bool = option(False, "Drop the samples whose files are gone.")
    forget: bool = option(False, "Ignore the table and patterns that the bank remembers.")


@dataclass(kw_only=True)
class PredictOptions(FileOptions, RuntimeOptions):
    table: Several[File] = option(
        (), "The new samples' values of the model's imported features.", "FILE"
    )
    table_id: str | None = option(None, "That table's column of ids.", "NAME")
    trust: bool = option(False, "Open a model whose scikit-learn estimator could run code.")


@dataclass(kw_only=True)
class ReportOptions:
    by: Names = option((), "Break the results down by a table column, or by split.", "COLUMNS")
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = option(0, "Seed of random choices.", "N")
    thumbnails: bool = option(False, "Put patients' pictures in the report.")
    no_report: bool = option(False, "Write the tables and the model only.")
    overwrite: bool = option(False, "Replace the results that the folder holds.")


@dataclass(kw_only=True)
class CompareOptions(JobOptions, ReportOptions):
    features: Names = option((), "Feature sets: NAME, NAME:final or a+b. [default: each]", "SETS")
    against: str | None = option(None, "Give every candidate's gain over this set's best.", "SET")
    use_missing: bool = option(False, "Let heads know whether an imported value is missing.")
    select: Several[Literal["none", "elasticnet", "pca", "rfe"]] = option(
        ("none",), "Feature selection."
    )
    keep: Count | None = option(None, "How many features selection keeps.", "N")
    balance: Several[Literal["none", "smote"]] = option(("none",), "Oversampling.")
    params: Names = option((), "Fixed settings of the head, as in C=10,kernel=linear.", "KEY=VALUE")
    target: Literal["classes", "grades", "number", "multilabel"] | None = option(
        None, "The kind of question. [default: what the labels look like, but never grades]"
    )
    order: Names = option((), "The grades from lowest to highest, if they are words.", "A,B,C")
    metric: str = option(
        "",
        "The score to report and, as a rule, rank by: {metrics}. [default: balanced_accuracy; "
        "kappa for grades, mae for a number, auc for multilabel]",
        "NAME",
    )
    folds: Folds = option(
        FOLDS,
        "Cross-validation folds.",
        "N",
        "Or pairs of training and held-out positions, a fold per sample, or a splitter.",
    )
    repeats: Count = option(1, "Repeat cross-validation on fresh folds.", "N")
    fold_column: str | None = option(None, "Use the folds that this table column gives.", "NAME")
    leave_out: str | None = option(None, "Hold out each value of it in turn, as sites.", "COLUMN")
    learning_curve: bool = option(False, "Show the score against the number of patients.")
    test_size: Annotated[float, msgspec.Meta(ge=0, lt=1)] | None = option(
        None, "Set this share of the patients aside.", "SHARE"
    )
    hold_out: str | None = option(None, "The split, or COLUMN=VALUE, to test on.", "SPLIT")
    positive: str | None = option(
        None, "The class or finding to detect, against the rest.", "CLASS"
    )
    sensitivity: Share | None = option(None, "Set the cut-off for this sensitivity.", "SHARE")
    specificity: Share | None = option(None, "Set the cut-off for this specificity.", "SHARE")
    time_limit: Annotated[float, msgspec.Meta(gt=0, le=1e7)] | None = option(
        None, "Spend so long on the most promising heads, seeds and settings.", "SECONDS"
    )

    @property
    def fold_count(self) -> int:
        """Of the folds that featurebank deals itself."""
        return FOLDS if isinstance(self.folds, Passed) else self.folds

    @property
    def columns(self) -> list[str]:
        """Those of a table that these options name."""
        return list(filter(None, [*self.by, self.fold_column, self.leave_out]))


@dataclass(kw_only=True)
class SweepOptions(CompareOptions):
    heads: OrObjects = option(
        (),
        "Compare {heads}, or all. [default: ensemble for run, else logistic,ridge,svm]",
        "NAMES",
        "Or scikit-learn estimators.",
    )
    trust: bool = option(False, "", python="Save your estimator even if opening it could run code.")


@dataclass(kw_only=True)
class TuneOptions(CompareOptions):
    head: str | None = option(None, "The head to tune: {heads}.", "NAME")
    optimizer: Names = option(
        (), "Search with {optimizers}, or all. Random search runs too.", "NAMES"
    )
    budget: Count = option(50, "Evaluations per search.", "N")
    population: Count | None = option(
        None, "Points tried per round. [default: suited to the budget]", "N"
    )
    objective: str | None = option(None, "A metric, or {objectives}. [default: --metric]", "NAME")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_set_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.@:=-]*", name):
        raise UsageError("--name may hold only letters, digits and the signs _ . @ : = -")
