"""The model card, which travels inside model.fbm. It names no sample and no file."""

from featurebank.report import methods, wording
from featurebank.score.results import Results
from featurebank.support.numbers import shown

USE = (
    "For research on images like its training data. It is not a medical device. `featurebank "
    "predict` marks samples that are unlike those data; an unmarked one may still be answered "
    "wrongly. Score it on your own labelled images with `featurebank evaluate` first."
)


def card_text(results: Results) -> str:
    summary, model = results.findings, results.model
    data, estimate = summary.data, summary.estimate
    members = [f"{name} ({own.train})" for name, own in data.classes.items()]
    patients = f"{data.patients} {wording.units(summary)}" if data.patients else "unknown patients"
    sections = {
        "Predicts": [
            f"{wording.title(summary, model.target)}, by {summary.chosen.name}.",
            wording.unused_text(summary),
            model.rule_text,
        ],
        "Intended use": [USE],
        "Input": [
            *(methods.features_text(each, summary) for each in model.inputs),
            methods.gaps_text(model.inputs, summary),
        ],
        "Data": [
            f"{data.train} training and {data.test} test samples, of {patients}.",
            f"Training samples: {', '.join(members)}." * bool(model.classes),
            f"The images were {data.images}." * bool(data.images),
        ],
        "Performance": [
            f"{wording.sentence_case(estimate.name)} {wording.with_interval(estimate)}, "
            f"{estimate.scope}. Brackets hold 95% intervals.",
            wording.source_text(summary),
            *(wording.diagnostic_text(*each) for each in summary.diagnostics.items()),
            "" if summary.diagnostics else model.target.scores_text(summary.scores),
            wording.against_text(summary),
            wording.travel_text(summary),
        ],
        "Limits": [
            "Patients were not all known, so the score may not hold for new ones."
            * bool(data.without_patient or data.unit != "patient"),
            *(
                f"Without the images, {name} gave {clue.name} {shown(clue.value)}."
                for name, clue in summary.clues.items()
                if clue.found
            ),
            "Its report has warnings, which may name samples and so are not repeated here."
            * bool(summary.warnings),
            "The score holds only for samples from the same sources as its data.",
        ],
        "Software": [", ".join(f"{name} {number}" for name, number in summary.versions.items())],
    }
    texts = (f"{heading}\n{wording.wrapped(lines)}" for heading, lines in sections.items())
    return "\n\n".join(["featurebank model card", *texts]) + "\n"
