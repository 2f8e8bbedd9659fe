"""A methods paragraph for a manuscript, from what was really done."""

from typing import Any

from featurebank.classify.bootstrap import DRAWS
from featurebank.classify.heads import HEADS
from featurebank.classify.model import Part
from featurebank.classify.results import Results
from featurebank.classify.splits import INNER_FOLDS
from featurebank.report.wording import folds_text, metric_name

READOUTS = {
    "depths": "its pooled embedding and each channel's mean and deviation at several depths",
    "final": "its pooled embedding",
    "logits": "its ImageNet logits",
}
SELECTIONS = {
    "elasticnet": "feature selection by a cross-validated elastic net",
    "pca": "principal component analysis",
    "rfe": "recursive feature elimination",
}


def methods_text(results: Results) -> str:
    summary, model = results.summary, results.model
    data = summary["data"]
    patients = f" from {data['patients']} patients" if not data["without_patient"] else ""
    sentences = [
        f"We analysed {data['samples']} samples{patients} in {len(data['classes'])} classes with "
        f"featurebank {summary['versions'].get('featurebank', '')}.",
        *map(_features, model.parts),
    ]
    if "cross_validation" in summary:
        sentences += _comparison(summary, copies_sought=bool(summary["shortcut"]))
    else:
        sentences.append(
            f"A saved model ({summary['chosen']['name']}) was applied without refitting."
        )
    unit = "cases" if data["without_patient"] else "patients"
    sentences.append(
        f"The 95% intervals come from {DRAWS:,} bootstrap resamples of {unit}, widened where a "
        "class had few."
    )
    if data["without_patient"]:
        sentences.append(
            f"The patient was unknown for {data['without_patient']} samples, so scores may not "
            "hold for new patients."
        )
    return " ".join(sentences)


def _features(part: Part) -> str:
    spec = part.made.spec
    if spec is None:
        return f"The features {part.name} were computed elsewhere."
    steps = [f"resized to {spec.size} by {spec.size} pixels"]
    if spec.reading.masks:
        steps.insert(
            0, "restricted to their masks" if spec.texture else "cropped around their masks"
        )
    if spec.reading.window != "auto":
        steps.insert(0, f"windowed ({spec.reading.window})")
    if spec.filters:
        steps.append(f"filtered ({'; '.join(spec.filters)})")
    if spec.network:
        readout = spec.network.readout if len(part.columns) == len(part.made.names) else "final"
        weights = "from a file" if spec.network.weights == "file" else spec.network.weights
        made = f"passed through a frozen {spec.network.backbone} (weights {weights})"
        made += f", taking {READOUTS[readout]}"
    else:
        assert spec.texture
        made = f"described by grey-level co-occurrence statistics at {spec.texture.levels} levels"
    copies = f" Each training sample had {spec.augment} augmented copies." if spec.augment else ""
    return f"Images were {', '.join(steps)} and {made} ({len(part.columns)} features).{copies}"


def _comparison(summary: dict[str, Any], copies_sought: bool) -> list[str]:
    chosen, settings, count = (
        summary["chosen"],
        summary["settings"],
        summary["cross_validation"]["candidates"],
    )
    metric = metric_name(settings["metric"])
    together = {
        "each known patient's images": summary["data"]["patients"],
        "all copies of an image": copies_sought,
    }
    kept = " and ".join(name for name, applies in together.items() if applies)
    steps = [
        "standardisation",
        SELECTIONS.get(chosen["select"]),
        "SMOTE" * (chosen["balance"] == "smote"),
    ]
    tuned = ", ".join(f"{name}={chosen['params'][name]}" for name in HEADS[chosen["head"]].space)
    sentences = [
        f"{f'We ranked {count} pipelines' if count > 1 else 'We scored one pipeline'} by "
        f"{metric} in stratified {folds_text(summary)}"
        + (f" that kept {kept} in one fold." if kept else "."),
        f"The final pipeline was {', '.join(filter(None, steps))} and a {chosen['head']} "
        f"classifier ({tuned}), each fitted on training rows only.",
    ]
    if chosen["optimizer"] not in ("", "defaults"):
        sentences.append(
            f"Its settings were chosen by the {chosen['optimizer']} optimiser in "
            f"{settings['budget']} evaluations on {INNER_FOLDS} inner folds, nested within each "
            "training fold."
        )
    sentences.append(
        "Probabilities were calibrated by a temperature and class offsets on held-out predictions."
    )
    for name in ("sensitivity", "specificity"):
        if settings[name]:
            sentences.append(
                f"The threshold was set on held-out training predictions for a {name} of "
                f"{settings[name]:g} for {chosen['positive']}."
            )
    if summary["test"]:
        sentences.append(f"The model was then scored once on {summary['estimate']['source']}.")
    elif count > 1:
        sentences.append(
            "The reported score is corrected for the choice of the best pipeline by bootstrap bias "
            "correction (Tsamardinos, Greasidou and Borboudakis, 2018)."
        )
    return sentences
