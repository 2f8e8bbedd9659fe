"""Small pictures of samples, for a report that was asked to show them."""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from featurebank.bank.reader import Bank
from featurebank.classify.model import Evidence, Model
from featurebank.data import Choices, find_samples
from featurebank.data.listed import Data
from featurebank.data.sample import Sample
from featurebank.errors import UnreadableError, log
from featurebank.extract.replay import search_for
from featurebank.extract.tiles import opened
from featurebank.options import FileOptions
from featurebank.options.checking import options_in
from featurebank.report import Pictures
from featurebank.spec import FeatureSpec
from featurebank.workflows.common.located import Located
from featurebank.workflows.preview import middle_frame

SIDE = 192


def thumbnails(
    samples: Sequence[Sample], spec: FeatureSpec, model: Model, evidence: Callable[[str], Evidence]
) -> Pictures:
    """`evidence` gives that of an id, from the first set that the model reads."""
    by_id = {sample.id: sample for sample in samples}

    def picture(id: str, evidence_for: int | None) -> bytes | None:
        with suppress(KeyError, UnreadableError):
            if evidence_for is not None:
                image = Located.of(model, by_id[id], evidence(id), evidence_for).picture()
            elif spec.reading.is_tiled:
                with opened(by_id[id].source) as slide:
                    image = Image.fromarray(slide.overview(2 * SIDE))
            else:
                image = Image.fromarray(middle_frame(by_id[id], spec)[0].pixels)
            image.thumbnail((SIDE, SIDE))
            image.save(buffer := io.BytesIO(), "JPEG", quality=85)
            return buffer.getvalue()
        log.warning("No thumbnail could be made of %s.", id)
        return None

    return picture


def bank_thumbnails(bank: Bank, data: Data, model: Model) -> Pictures | None:
    def evidence(id: str) -> Evidence:
        [parts] = bank.parts(model.reads[0]).take(np.flatnonzero(bank.ids == id))
        return model.evidence(model.reads[0], parts)

    sets = {name: held for name, held in bank.sets.items() if held.spec}
    specs = [held.spec for held in sets.values() if held.spec]
    if not specs:
        return None
    remembered = Choices.from_json(bank.index.choices)
    choices = Choices(
        **{name: getattr(remembered, name) for name in options_in(FileOptions)}, ungrouped=True
    )
    inventory = find_samples(data, choices, search_for(sets), needs_labels=False)
    return thumbnails(inventory.samples, specs[0], model, evidence)
