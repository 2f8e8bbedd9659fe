"""model.fbm: JSON and plain arrays in a zip file. docs/formats.md gives its layout."""

import io
import zipfile
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from featurebank.bank.layout import FeatureSet, PartKind
from featurebank.classify.familiar import Familiar
from featurebank.classify.heads import HEADS, Head
from featurebank.classify.heads.base import under
from featurebank.classify.heads.estimator import Estimator, doubted
from featurebank.classify.heads.neural import Attention
from featurebank.classify.model import Description, Input, Member, Model
from featurebank.classify.transform import Transform
from featurebank.errors import FeaturebankError, some
from featurebank.options import PathLike
from featurebank.options.objects import as_path
from featurebank.spec import FeatureSpec
from featurebank.support.files import is_model, refuse_bank, replacing
from featurebank.targets import TARGETS, Target
from featurebank.targets.base import AnyRule

FORMAT = "featurebank-model"
FORMAT_VERSION = 2
CHECK_ROWS = 8
CARD = "model-card.txt"
_KINDS = ChainMap[str, type[Head]]({Estimator.name: Estimator}, HEADS)


@dataclass(frozen=True)
class _Held:
    head: str
    params: dict[str, Any]
    weight: float = 1
    sharpness: float | tuple[float, ...] = 1
    reads: str = ""
    folder: str = ""  # of its arrays


@dataclass(frozen=True)
class _Stored(Description):
    params: dict[str, Any]
    classes: tuple[str, ...]
    positive: str | None
    rule: Any  # as its target has it
    members: list[_Held] = field(default_factory=list)  # if none, `head` and `params` are the one
    stand_in: tuple[_Held, Any] | None = None
    target: str = "classes"
    details: dict[str, Any] = field(default_factory=dict)  # the target's other fields

    def question(self) -> Target:
        fields = {"classes": self.classes, "positive": self.positive} | self.details
        return msgspec.convert(fields, TARGETS[self.target])

    def as_rule(self, stored: Any) -> AnyRule:
        return msgspec.convert(stored, TARGETS[self.target].rule_type)


@dataclass(frozen=True)
class _Made:
    name: str
    spec: FeatureSpec | None
    names: tuple[str, ...]
    runtimes: tuple[str, ...]
    reads: PartKind = ""


@dataclass(frozen=True)
class _Header:
    format: str
    format_version: int
    model: _Stored
    parts: list[_Made]  # the model's inputs
    card: str = ""  # a file of its own in the archive


def save_model(model: Model, path: Path) -> None:
    arrays = {
        **{f"parts/{n}/probe": each.made.probe for n, each in enumerate(model.inputs)},
        **{f"parts/{n}/columns": each.columns for n, each in enumerate(model.inputs)},
        "seen": model.seen,
        **{f"familiar/transform/{name}": a for name, a in vars(model.familiar.transform).items()},
        "familiar/columns": model.familiar.columns,
        "familiar/axes": model.familiar.axes,
        "check/rows": (check_rows := _check_rows(model)),
        "check/logits": _check_logits(model, check_rows),
    }
    held = []
    first_with: dict[int, int] = {}  # a stand-in may be a member too
    for number, member in enumerate(model.held):
        head, folder = member.head, _folder(first_with.setdefault(id(member.head), number))
        arrays |= {f"{folder}transform/{name}": a for name, a in vars(member.transform).items()}
        arrays |= {f"{folder}head/{name}": array for name, array in head.plain_state().items()}
        arrays[f"{folder}columns"] = member.columns
        kind = Estimator.name if isinstance(head, Estimator) else head.name
        held.append(
            _Held(kind, head.settings, member.weight, member.sharpness, member.reads, folder)
        )
    stored = _Stored(
        **vars(model.description),
        params={} if model.description.weights else held[0].params,
        classes=model.classes,
        positive=model.target.positive,
        rule=model.rule,
        members=held[: len(model.members)],
        stand_in=model.stand_in and (held[-1], model.stand_in[1]),
        target=model.target.name,
        details={
            k: v for k, v in vars(model.target).items() if k not in ("classes", "positive", "notes")
        },
    )
    made = [
        _Made(i.name, i.made.spec, i.made.names, i.made.runtimes, i.made.parts)
        for i in model.inputs
    ]
    header = msgspec.to_builtins(_Header(FORMAT, FORMAT_VERSION, stored, made))
    del header["card"]
    header["model"]["cutoffs"] = model.cutoffs  # for people to read: they follow from the rule
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("model.json", msgspec.json.format(msgspec.json.encode(header)))
        archive.writestr(CARD, model.card)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


def load_model(path: PathLike, trust: bool = False) -> Model:
    """Open a `model.fbm`, and make sure that it still gives the answers it was saved with.

    One that was saved with `trust` may run code, so it opens only with `trust` too.
    """
    file = as_path(path, "model", "a Model or its path")
    file = file / "model.fbm" if file.is_dir() else file
    with opened_model(file) as (header, arrays):
        if not trust and (types := doubted(arrays)):
            raise FeaturebankError(
                f"Opening {file} could run code, in {some(types)}. If you trust whoever made it, "
                "add --trust, or trust=True in Python."
            )
        stored = header.model
        target = stored.question()
        inputs = tuple(
            Input(
                made.name,
                FeatureSet(
                    made.spec, made.names, arrays[f"parts/{n}/probe"], made.runtimes, 0, made.reads
                ),
                arrays[f"parts/{n}/columns"],
            )
            for n, made in enumerate(header.parts)
        )

        def member(held: _Held) -> Member:
            transform = Transform(**under(f"{held.folder}transform/", arrays))
            head, state = _KINDS[held.head](**held.params), under(f"{held.folder}head/", arrays)
            head.restore(state, np.arange(target.width), transform.width)
            columns = arrays.get(f"{held.folder}columns", np.empty(0, int))
            return Member(transform, head, held.weight, held.sharpness, columns, held.reads)

        description = msgspec.convert(vars(stored), Description)
        members = tuple(map(member, stored.members))
        stand_in = stored.stand_in and (
            member(stored.stand_in[0]),
            stored.as_rule(stored.stand_in[1]),
        )
        rule = stored.as_rule(stored.rule)
        familiar = Familiar(members[0].transform, members[0].columns)  # as in version 1
        if scaling := under("familiar/transform/", arrays):
            familiar = Familiar(
                Transform(**scaling), arrays["familiar/columns"], arrays["familiar/axes"]
            )
        seen = arrays["seen"]
        model = Model(
            description, target, members, rule, inputs, seen, familiar, stand_in, card=header.card
        )
        logits, expected = _check_logits(model, arrays["check/rows"]), arrays["check/logits"]
        unchanged = np.allclose(logits, expected, rtol=1e-3, atol=1e-3 * np.ptp(expected))
    if not unchanged:
        versions = ", ".join(f"{name} {number}" for name, number in stored.versions.items())
        raise FeaturebankError(
            f"{file} no longer gives its stored answers for its check rows: it was altered, or a "
            f"library has changed. Fit it again, or go back to {versions}."
        )
    return model


def _folder(number: int) -> str:
    return f"members/{number}/" if number else ""


def _check_rows(model: Model) -> np.ndarray:
    """Generated, in the range of the training rows."""
    noise = np.random.default_rng(0).normal(size=(CHECK_ROWS, model.width))
    rows = np.zeros(noise.shape, np.float32)
    for member in model.held:
        [columns], transform = member.own(np.arange(model.width)[None]), member.transform
        spread = np.where(np.isfinite(transform.scale), transform.scale, 0)
        rows[:, columns] = transform.mean + noise[:, columns] * spread
    return rows


def _check_logits(model: Model, rows: np.ndarray) -> np.ndarray:
    """Every head has its say, so that damage to any shows."""
    total = np.zeros((len(rows), model.target.width))
    for member in model.held:
        head = member.head
        logits = head.logits(head.example()) if isinstance(head, Attention) else member.logits(rows)
        total += member.factor * logits
    return total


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
        if header["format_version"] > FORMAT_VERSION or not _is_known(header["model"]):
            raise FeaturebankError(f"{file} was made by a newer featurebank. Upgrade to open it.")
        header["card"] = archive.read(CARD).decode() if CARD in archive.namelist() else ""
        arrays = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    stored = msgspec.convert(header, _Header)
    parts = [
        replace(p, spec=p.spec and p.spec.migrated(stored.format_version)) for p in stored.parts
    ]
    members = stored.model.members or [_Held(stored.model.head, stored.model.params)]
    return replace(stored, model=replace(stored.model, members=members), parts=parts), arrays


def _is_known(model: dict[str, Any]) -> bool:
    heads = all(each["head"] in _KINDS for each in model.get("members") or [model])
    return heads and model.get("target", "classes") in TARGETS
