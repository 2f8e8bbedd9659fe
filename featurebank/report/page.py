"""report.html: one file that needs no network and runs no script."""

import base64
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from featurebank import report
from featurebank.classify.candidates import pipeline_name
from featurebank.compute.processes import start_in_worker
from featurebank.report import (
    comparison_figures,
    fonts,
    model_figures,
    study_figures,
    style,
    wording,
)
from featurebank.report.embedding import map_points
from featurebank.score.results import Results
from featurebank.support.numbers import shown

CARDS = 12
CLUSTERS = 12


def write_report(results: Results, folder: Path, pictures: report.Pictures | None) -> None:
    def picture(id: str, evidence_for: int | None) -> str | None:
        jpeg = pictures(id, evidence_for) if pictures else None
        return _data_url("image/jpeg", jpeg) if jpeg else None

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("featurebank.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        score=shown,
        interval=wording.with_interval,
        answer=wording.answer_text,
        sentence=wording.sentence_case,
    )
    page = environment.get_template("report.html").render(
        summary=results.findings,
        target=results.model.target,
        rule_text=results.model.rule_text,
        methods=results.methods,
        wording=wording,
        pipeline_name=pipeline_name,
        leaderboard=results.leaderboard.to_dict("records"),
        figures=_draw(results, folder / "figures"),
        mistakes=_surest(results, right=False).head(CARDS).to_dict("records"),
        suspects=results.suspects.head(CARDS).to_dict("records"),
        examples=_examples(results) if pictures and results.model.reads else [],
        parts=results.model.reads and results.model.extracted[results.model.reads[0]].parts,
        clusters=_clusters(results.duplicates),
        picture=picture,
        with_pictures=pictures is not None,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _draw(results: Results, folder: Path) -> dict[str, str]:
    folder.mkdir()
    urls = {}
    names = [
        results.model.target.described,
        *results.model.classes,
        *results.leaderboard.get("features", ()),
        *results.predictions["fold"].unique(),
    ]
    settings: Any = style.SETTINGS | {"font.family": fonts.families_for(names)}
    # The warnings are about crowded labels, or glyphs that no font has, which is said once above.
    with matplotlib.rc_context(settings), warnings.catch_warnings(action="ignore"):
        for name, figure in _figures(results):
            if figure:
                figure.savefig(folder / f"{name}.png", dpi=200, pil_kwargs={"compress_level": 3})
                figure.set_layout_engine("none")  # it is laid out, and need not be again
                figure.savefig(svg := folder / f"{name}.svg", dpi=200, metadata={"Date": None})
                urls[name] = _data_url("image/svg+xml", svg.read_bytes())
    return urls


def _figures(results: Results) -> Iterator[tuple[str, Figure | None]]:
    points = start_in_worker(map_points, results.mapped[0])  # as long as the other figures take
    comparison = results.findings.comparison
    for name in report.OF_COMPARISON if comparison else ():
        yield name, getattr(comparison_figures, name)(results, comparison)
    for name in report.OF_STUDY if comparison else ():
        yield name, getattr(study_figures, name.replace("-", "_"))(results, comparison)
    for name in results.model.target.words.figures:
        yield name, getattr(model_figures, name.replace("-", "_"))(results)
    shares_a_row = comparison and comparison.selection and comparison.selection.folds_keeping
    width = style.HALF if shares_a_row else style.FULL
    yield "map", model_figures.feature_map(results, points(), width)


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _surest(results: Results, right: bool) -> pd.DataFrame:
    table = results.model.target.judged(model_figures.headline_rows(results))
    table = table[table["right"] == right]
    return table.sort_values("interest", ascending=False, kind="stable").drop_duplicates("id")


def _examples(results: Results) -> list[dict[Any, Any]]:
    """The best answers, equally many of each stratum."""
    target, table = results.model.target, _surest(results, right=True)
    table["stratum"] = target.strata(target.encode(table["label"].astype(str).to_numpy()))
    chosen = table.groupby("stratum").head(max(1, CARDS // len(target.stratum_names))).head(CARDS)
    rows = chosen.sort_values("stratum", kind="stable").to_dict("records")
    return [row | {"subject": target.subjects(row)[0]} for row in rows]


def _clusters(duplicates: pd.DataFrame) -> list[list[dict[Any, Any]]]:
    """Those with conflicting labels come first."""
    ordered = duplicates.sort_values("conflict", ascending=False, kind="stable")
    shown = ordered["cluster"].unique()[:CLUSTERS]
    return [ordered[ordered["cluster"] == number].to_dict("records") for number in shown]
