"""Small pictures of samples, for a report that was asked to show them."""

import io
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from featurebank.bank.reader import Bank
from featurebank.data import Choices, find_samples
from featurebank.data.pixels import frame_numbers, read_frames
from featurebank.data.sample import Frame, Sample
from featurebank.errors import UnreadableError, log
from featurebank.extract.decode import view_source
from featurebank.extract.replay import search_for
from featurebank.report import Pictures
from featurebank.spec import FeatureSpec

SIDE = 192


def middle_frame(sample: Sample, spec: FeatureSpec) -> tuple[Frame, int]:
    """The frame that stands for a sample, and how many frames its row is made from."""
    source, reading = view_source(sample, spec.views[0], spec)
    with warnings.catch_warnings(action="ignore"):
        numbers = frame_numbers(source, reading) if sample.frame is None else [sample.frame]
        [frame] = read_frames(source, reading, [numbers[len(numbers) // 2]])
    return frame, len(numbers)


def thumbnails(samples: Sequence[Sample], spec: FeatureSpec) -> Pictures:
    by_id = {sample.id: sample for sample in samples}

    def picture(id: str) -> bytes | None:
        with suppress(KeyError, UnreadableError):
            image = Image.fromarray(middle_frame(by_id[id], spec)[0].pixels)
            image.thumbnail((SIDE, SIDE))
            image.save(buffer := io.BytesIO(), "JPEG", quality=85)
            return buffer.getvalue()
        log.warning("No thumbnail could be made of %s.", id)
        return None

    return picture


def bank_thumbnails(bank: Bank, data: Path) -> Pictures | None:
    sets = {name: held for name, held in bank.sets.items() if held.spec}
    specs = [held.spec for held in sets.values() if held.spec]
    if not specs:
        return None
    remembered = Choices.from_json(bank.index.choices)
    choices = Choices(include=remembered.include, exclude=remembered.exclude, ungrouped=True)
    inventory = find_samples(data, choices, search_for(sets), needs_labels=False)
    return thumbnails(inventory.samples, specs[0])
