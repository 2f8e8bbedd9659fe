"""A methods paragraph for a manuscript, from what was really done."""

from collections.abc import Sequence

from featurebank.classify.candidates import STEPS
from featurebank.classify.heads import Head
from featurebank.classify.model import Input, Model
from featurebank.classify.transform import MOST_DEVIATIONS
from featurebank.cohort.splits import INNER_FOLDS
from featurebank.errors import some
from featurebank.report import wording
from featurebank.score.bootstrap import DRAWS
from featurebank.score.imported_columns import MOST_PREDICTORS
from featurebank.score.results import Results
from featurebank.score.summary import Comparison, Summary
from featurebank.select import SELECTORS
from featurebank.spec import (
    AUTO,
    CT,
    EVEN,
    FROM_FILE,
    FROM_MODULE,
    MISSING,
    PER_FILE,
    SHARED,
    FeatureSpec,
)

CHOSEN = {"where": "Samples were chosen by", "recode": "Labels were recoded by"}
READOUTS = {
    "depths": "its pooled embedding and each channel's mean and deviation at several depths",
    "final": "its pooled embedding",
    "logits": "its ImageNet logits",
}


def methods_text(results: Results) -> str:
    summary, model = results.findings, results.model
    data = summary.data
    settings = summary.origin.settings
    sentences = [
        f"We analysed {data.samples} samples ({model.target.described})"
        + f" of {wording.groups_text(summary)}" * bool(data.patients)
        + f" with featurebank {summary.versions.get('featurebank', '')} and the seed "
        f"{settings['seed']}.",
        *(
            f"{what} {', '.join(settings[name])}."
            for name, what in CHOSEN.items()
            if settings.get(name)
        ),
        "Near copies were found by correlating aligned thumbnails, and counted as one case."
        * bool(data.images),
        *(f"We left out {count} samples that {why}." for why, count in data.left_out.items()),
        f"The labels came from the column '{data.label_column}'." * bool(data.label_column),
        f"The images were {data.images}." * bool(data.images),
        *(features_text(each, summary) for each in results.inputs),
        gaps_text(results.inputs, summary),
    ]
    fitting = [f"A saved model ({summary.chosen.name}) was applied without refitting."]
    if summary.comparison:
        fitting = [*_comparison(results, summary.comparison), *_pipeline(results)]
    paragraphs = sentences, [*fitting, model.rule_text], _estimate(summary)
    return "\n\n".join(" ".join(filter(None, each)) for each in paragraphs)


def gaps_text(inputs: Sequence[Input], summary: Summary) -> str:
    inputs = [each for each in inputs if not each.made.spec]
    gaps = [n.removesuffix(MISSING) for each in inputs for n in each.names if n.endswith(MISSING)]
    if not gaps:
        return "No imported value was missing." * bool(inputs)
    text = f"Missing values of {some(gaps, MOST_PREDICTORS)} were set to the training fold's mean"
    if summary.origin.settings.get("use_missing"):
        return f"{text}, and whether a value was missing was a predictor."
    if not summary.comparison:  # how the model was trained is in its card
        return f"{text}."
    return (
        f"{text} or, to train a head other than logistic or ridge, drawn from its other rows. "
        "Whether a value was missing was no predictor."
    )


def features_text(used: Input, summary: Summary) -> str:
    spec = used.made.spec
    if spec is None and len(used.headings) <= MOST_PREDICTORS:
        categories = any(category for _, category in used.sources)
        return (
            f"The predictors in the set '{used.name}' were {wording.listed(used.headings)}"
            + ", with a 0/1 column for each category" * categories
            + "."
        )
    if spec is None:
        return f"The {len(used.columns)} features of {used.name} were computed elsewhere."
    steps = [
        _tiled(spec) if spec.reading.is_tiled else _windowed(spec.reading.window),
        spec.reading.masks * f"{'restricted to' if spec.texture else 'cropped around'} their masks",
        f"resized to {spec.size} by {spec.size} pixels"
        + " without a crop" * (not spec.reading.masks),
        bool(spec.filters) * f"filtered ({'; '.join(spec.filters)})",
    ]
    if network := spec.network:
        readout = network.readout if len(used.columns) == len(used.made.names) else "final"
        weights = network.weights + f" at revision {network.revision[:12]}" * bool(network.revision)
        weights = f"from a {weights}" if weights in (FROM_FILE, FROM_MODULE) else weights
        if network.layout or weights.startswith("from a"):
            mean, std = (", ".join(f"{v:g}" for v in each) for each in (network.mean, network.std))
            steps.append(f"normalised (mean {mean}; deviation {std})")
        steps.append(
            f"passed through a frozen {network.backbone} (weights {weights}, SHA-256 "
            f"{network.sha256[:12]}), taking {READOUTS[readout]}"
        )
    elif texture := spec.texture:
        steps.append(
            f"described by grey-level co-occurrence statistics at {texture.levels} levels and a "
            f"distance of {texture.distance}"
        )
    runtimes = " and ".join(used.made.runtimes)
    done = wording.listed([step for step in steps if step])
    return (
        f"Images were {done} ({len(used.columns)} features; computed on {runtimes})."
        + f" {_frames(spec)}" * (summary.data.most_frames > 1 or spec.reading.per_frame)
        + f" Augmentations of each training sample: {spec.augment}." * bool(spec.augment)
    )


def _windowed(window: str) -> str:
    if window.startswith(SHARED):
        centre, width = window.removeprefix(SHARED).split(",")
        return f"put on one intensity scale (centre {centre}, width {width}) chosen without labels"
    return {
        AUTO: "windowed automatically",
        PER_FILE: "windowed each by its own values or header",
        CT: "windowed from -1000 to 1000 HU",
    }.get(window, f"windowed ({window})")


def _tiled(spec: FeatureSpec) -> str:
    return (
        f"cut into tiles of {spec.reading.tile_microns:g} µm that were at least a quarter tissue, "
        "without glass, ink or blur"
        + f", of which up to {spec.reading.tiles} a slide were drawn at random"
        * bool(spec.reading.tiles)
    )


def _frames(spec: FeatureSpec) -> str:
    reading = spec.reading
    if reading.is_tiled:
        return f"A slide's row was the {'maximum' if spec.pool == 'max' else 'mean'} of its tiles'."
    planes = [view for view in spec.views if view] or [reading.plane]
    frames = f"{reading.frames} evenly spaced frames" if reading.frames else "its frames"
    pool = "mean" if spec.pool == "mean" else "maximum"
    if spec.pool.startswith(EVEN):
        pool += f" over {spec.pool.removeprefix(EVEN)} of them, evenly spaced, and any outliers"
    use = "each a sample" if reading.per_frame else f"pooled by each feature's {pool}"
    where = f"{wording.listed(planes)} plane" + "s, side by side" * (len(planes) > 1)
    first = " Of a 4-D file, only the first volume was read." * (reading.volumes == "first")
    return f"Any volume or clip gave {frames} in the {where}, {use}.{first}"


def _comparison(results: Results, comparison: Comparison) -> list[str]:
    summary, board = results.findings, results.leaderboard
    count = comparison.cross_validation.candidates
    unit = summary.data.unit
    together = {
        f"each {unit}'s samples": summary.data.patients or unit == "exam",
        "all copies of an image": summary.data.images,  # neither is sought without pictures
    }
    kept = wording.listed([name for name, applies in together.items() if applies])
    varied = [
        f"{step}: {', '.join(sorted(set(board[step])))}"
        for step in (*STEPS, "optimizer")
        if step in board and board[step].nunique() > 1
    ]
    did = f"ranked {count} pipelines ({'; '.join(varied)})" if count > 1 else "scored one pipeline"
    given = summary.origin.settings.get("fold_column")
    passed = isinstance(summary.origin.settings.get("folds"), str)
    dealt = not (given or passed or comparison.leave_out)
    whole = f"keeping {kept} in one fold" if dealt else f"keeping {kept} on one side of each split"
    sentences = [
        f"We {did} by {wording.ranking_name(comparison)} in {'stratified ' * dealt}"
        f"{wording.folds_text(comparison)} on {summary.data.train} samples"
        + f", with the folds of the column '{given}'" * bool(given)
        + ", with folds that were supplied" * passed
        + f", {whole}" * bool(kept)
        + ".",
        f"Gains over {summary.origin.settings.get('against')} alone are paired differences, with "
        "intervals from the same resamples for both." * bool(comparison.against),
        "The learning curve refitted the chosen pipeline on nested parts of each fold's training "
        f"{wording.counted_units(summary)}." * bool(comparison.learning_curve),
    ]
    if "settings" in board:
        sentences.append("Further settings were drawn at random, and ranked like the others.")
    elif not len(results.trials):
        sentences.append("The heads' settings were fixed in advance, and not tuned.")
    else:
        counts = results.trials.groupby("optimizer")["evaluation"].max()
        made = " to ".join(map(str, sorted({counts.min(), counts.max()})))
        sentences.append(
            f"Each search minimised {comparison.objective} in {made} "
            f"evaluations on {INNER_FOLDS} inner folds, nested within each training fold."
        )
    return sentences


def _pipeline(results: Results) -> list[str]:
    chosen, model = results.findings.chosen, results.model
    weighted = model.lead.head.class_weight == "balanced"
    steps = [f"standardisation clipped at {MOST_DEVIATIONS} deviations"]
    if chosen.select != "none":
        steps.append(f"{SELECTORS[chosen.select].summary} (keeping {chosen.n_features})")
    if chosen.balance == "smote":
        steps.append("SMOTE")
    head = _settings(model.lead.head)
    if chosen.optimizer not in ("", "defaults"):
        head += f"; tuned by the {chosen.optimizer} optimiser"
    steps.append(f"the {chosen.head} head ({model.lead.head.summary}; {head})")
    offsets = None if chosen.weights else model.lead.head.state_.get("offsets")
    sentences = [
        _ensemble(model)
        if chosen.weights
        else f"The final pipeline was {wording.listed(steps)}, each fitted on training rows only.",
        "The saved model was fitted on all training samples." * (not model.reads),
        _joined(chosen.shares),
        *(_attention(model, name) for name in model.reads),
        "Class weights were inversely proportional to class size."
        if weighted
        else "No class weights were used." * model.target.weighted,
    ]
    if offsets is not None and offsets.any():
        each = (f"{name}={o:.3g}" for name, o in zip(results.model.classes, offsets, strict=True))
        sentences.append(
            "Offsets proportional to the logarithms of those weights were added to the logits "
            f"({', '.join(each)})."
        )
    return sentences + model.target.methods()


def _joined(shares: dict[str, float]) -> str:
    each = wording.listed([f"{100 * share:.3g}% for {name}" for name, share in shares.items()])
    return (
        "Joined sets were scaled to shares of the variance that a ridge regression chose on inner "
        f"folds of each training fold; in the final model, {each}."
    ) * bool(shares)


def _settings(head: Head) -> str:
    params = head.settings.items()
    return ", ".join(
        f"{k}={v}"
        for k, v in params
        if k not in ("random_state", "class_weight", "name", *head.idle)
    )


def _ensemble(model: Model) -> str:
    weights = [f"{name} ({weight:.2f})" for name, weight in model.description.weights.items()]
    settings = dict.fromkeys(f"{m.head.name}: {_settings(m.head)}" for m in model.members)
    return (
        "The final model was a weighted mean of the calibrated outputs of "
        f"{wording.listed(weights)}, each fitted on standardised training samples only "
        f"({'; '.join(settings)}). The weights were chosen on out-of-fold predictions by forward "
        "selection (Caruana and others, 2004), and for each fold's own score on those of the other "
        "folds alone."
    )


def _attention(model: Model, name: str) -> str:
    parts = {
        "patches": "patch features from the two read-out depths before the last",
        "frames": "frames' unpooled features",
        "tiles": "tiles' embeddings",
    }[model.extracted[name].parts]
    count = sum(member.reads == name for member in model.members)
    return (
        f"The attention head on {name} took each sample's {parts}, stored in 8 bits"
        + f", and was the mean of the {count} networks trained in cross-validation" * (count > 1)
        + "."
    )


def _estimate(summary: Summary) -> list[str]:
    data, estimate = summary.data, summary.estimate
    if summary.test:
        how = f"on {estimate.source} ({data.test} samples), scored once"
    else:
        how = "of the pooled out-of-fold predictions"
        if summary.comparison and summary.comparison.cross_validation.candidates > 1:
            how += (
                ", corrected for the choice of the best pipeline by bootstrap bias correction "
                "(Tsamardinos, Greasidou and Borboudakis, 2018)"
            )
    resampled = wording.counted_units(summary)
    sentences = [
        f"We report the {estimate.name} {how}.",
        f"The 95% intervals come from {DRAWS:,} bootstrap resamples of {resampled}, widened to "
        "include a Bayesian bootstrap's with Jeffreys' prior.",
        "Candidates counted as tied by Hsu's multiple comparisons with the best, at 5%."
        * bool(summary.comparison and summary.comparison.cross_validation.candidates > 1),
        "Those of sensitivity, specificity and the predictive values are Wilson's, and those of "
        "the Brier score and the calibration's slope and intercept are Wald's, allowing for "
        f"clustering by {resampled}." * bool(summary.diagnostics),
        "As a check for confounding, other known facts were each scored alone by cross-validation."
        * bool(summary.clues),
    ]
    unknown = data.without_patient if data.unit == "patient" else data.samples
    if unknown:
        sentences.append(
            f"The patient was unknown for {unknown} samples, so scores may not hold for new "
            "patients."
        )
    return sentences
