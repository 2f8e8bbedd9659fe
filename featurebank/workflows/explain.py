"""`explain`: where a saved model found the evidence for its answers."""

import re
from collections.abc import Iterable
from itertools import count

import pandas as pd
from PIL.Image import Image

from featurebank.classify.model import Model
from featurebank.data.listed import in_order
from featurebank.errors import FeaturebankError, log
from featurebank.options import PredictOptions
from featurebank.options.calls import ExplainCall, takes
from featurebank.report.evidence import captioned, side_by_side
from featurebank.report.fonts import Pen, composed, fonts_for
from featurebank.support.csv_files import write_csv
from featurebank.support.files import EVIDENCE_ENDINGS, EVIDENCE_SUFFIX, EXPLAIN_TABLE, sole_writer
from featurebank.support.progress import progress_bar
from featurebank.targets.base import Subject
from featurebank.workflows.common.located import Located
from featurebank.workflows.common.new_samples import (
    data_for,
    find_for,
    model_for,
    notes_on,
    rows_for,
    unlabelled,
)
from featurebank.workflows.common.result_folder import check_free, choose_folder

COLUMNS = [
    "id",
    "predicted",
    "frame",
    "x",
    "y",
    "plane",
    "probability",
    "picture",
    "note",
    "evidence_for",
]
LONGEST_NAME = 200  # bytes; most file systems allow 255


@takes(ExplainCall)
def explain(call: ExplainCall) -> pd.DataFrame:
    """Draw the evidence for each sample's answer, and list where it is strongest.

    `model` is a Model or its path. The pictures and explain.csv, which is the table returned, go to
    the folder `output`, or else to `explanation`.
    """
    model = model_for(call)
    _check_model(model)
    folder = choose_folder(call.output, "explanation", call.overwrite, [EXPLAIN_TABLE])
    check_free(folder, call.overwrite, [EXPLAIN_TABLE])
    inventory = find_for(
        model,
        data := data_for(model, call.data),
        unlabelled(call),
        needs_labels=False,
        jobs=call.jobs,
    )
    replayed, rows = rows_for(model, inventory, call.only(PredictOptions))
    columns = model.target.columns(model.answer(rows, model.logits_of(replayed.from_parts)))
    answers, notes = pd.DataFrame(columns).to_dict("records"), notes_on(model, rows)
    files = _file_names(sample.id for sample in replayed.samples)
    pen = Pen(fonts_for(map(composed, model.classes)), 15)

    found: list[dict[str, object]] = [
        {"id": id, "note": f"skipped: {why}"} for id, why in replayed.skipped.items()
    ]
    with (
        sole_writer(folder / ".lock", folder),
        progress_bar("Drawing", len(files), "samples") as bar,
    ):
        earlier = (file for ending in EVIDENCE_ENDINGS for file in folder.glob(f"*{ending}"))
        for old in (folder / EXPLAIN_TABLE, *earlier):
            old.unlink(missing_ok=True)
        for n, sample in enumerate(replayed.samples):
            evidence, subjects = (
                replayed.from_parts[n][model.reads[0]],
                model.target.subjects(answers[n]),
            )
            located = [Located.of(model, sample, evidence, subject.code) for subject in subjects]
            panels = [_drawn(*pair, pen) for pair in zip(located, subjects, strict=True)]
            side_by_side(panels).save(folder / files[n], compress_level=1)
            if located[0].kind == "tiles":
                outlines = (folder / files[n]).with_suffix(".geojson")
                outlines.write_bytes(located[0].geojson(subjects[0].name))
            found.append(
                {"id": sample.id, "picture": files[n], "note": notes[n]}
                | {"predicted": answers[n]["predicted"], "evidence_for": subjects[0].name}
                | {"probability": subjects[0].probability, **located[0].strongest()}
            )
            bar.update()
        table = in_order(pd.DataFrame(found, columns=COLUMNS), data)
        table = table.fillna(dict.fromkeys(table.select_dtypes(exclude="number"), ""))
        table["frame"] = table["frame"].astype("Int64")
        table = table if table["plane"].any() else table.drop(columns="plane")
        table = table if table["probability"].notna().any() else table.drop(columns="probability")
        write_csv(table, folder / EXPLAIN_TABLE)
    table.attrs["folder"] = str(folder)
    table.attrs["rule"] = model.rule_text
    table.attrs["tally"] = model.target.tally(columns["predicted"])
    return table


def _drawn(located: Located, subject: Subject, pen: Pen) -> Image:
    caption = f"Evidence for {subject.name} ({subject.detail})"
    if located.kind == "patches" and (frame := located.strongest()["frame"]):
        caption += f", in frame {frame} alone"
    return captioned(located.picture(pen), caption, pen)


def _check_model(model: Model) -> None:
    if model.reads:
        share = sum(member.weight for member in model.members if member.reads == model.reads[0])
        if share < 0.999:
            log.info(
                "The evidence is from attention on '%s', which has %.0f%% of this model's weight.",
                *(model.reads[0], 100 * share),
            )
        return
    way = (
        "`featurebank sweep RESULTS --heads attention`, on the folder that `run` wrote or on a "
        "bank, makes a model that has, and so does "
        "`featurebank run DATA --heads attention`."
    )
    if not any(made.spec and made.spec.network for made in model.extracted.values()):
        way += " For pictures it needs a --backbone."
    raise FeaturebankError(
        f"This model ({model.description.head}) sees one pooled row of each sample. It has no "
        f"parts, neither patches nor frames, so it cannot show where it looked. {way}"
    )


def _file_names(ids: Iterable[str]) -> list[str]:
    """After the ids, in one folder, and distinct even where letter case is not."""
    names: dict[str, str] = {}
    for id in ids:
        plain = re.sub(r"[^\w.() -]", "_", id).encode()[-LONGEST_NAME:].decode(errors="ignore")
        stems = (plain.lstrip(".-") + f"-{number}" * (number > 1) for number in count(1))
        stem = next(stem for stem in stems if stem.casefold() not in names)
        names[stem.casefold()] = stem + EVIDENCE_SUFFIX
    return list(names.values())
