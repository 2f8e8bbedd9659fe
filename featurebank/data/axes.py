"""Settling from a whole data set whether its arrays have their slices first or last."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from featurebank.data.pixels.arrays import (
    FIRST,
    LAST,
    Shape,
    guessed_order,
    is_clear,
    load_array,
    stack_shape,
)
from featurebank.data.pixels.failures import decoding
from featurebank.data.sample import Sample, Source
from featurebank.errors import UnreadableError
from featurebank.spec import Slicings


def with_orders(samples: list[Sample], known: Slicings) -> tuple[list[Sample], Slicings]:
    """The samples, and how their arrays are sliced. `known` is how a model's own were."""
    shapes = {
        (number, view): shape
        for number, sample in enumerate(samples)
        for view, source in sample.views.items()
        if (shape := _shape(source))
    }
    orders, samples = _orders(set(shapes.values()), known), list(samples)
    for (number, view), shape in shapes.items():
        if orders[shape] != guessed_order(shape):  # only then, as it changes the sample's hash
            views = dict(samples[number].views)
            views[view] = replace(views[view], part=orders[shape])
            samples[number] = replace(samples[number], views=views)
    found = {(order, *_frames(shape)[order]) for shape, order in orders.items() if order}
    return samples, tuple(sorted(found))


def _shape(source: Source) -> Shape | None:
    if source.array is not None:
        return stack_shape(source.array)
    if source.files[0].name.lower().endswith(".npy"):
        with suppress(UnreadableError), decoding(None):
            return stack_shape(load_array(source.files[0]))
    return None


def _frames(shape: Shape) -> dict[str, tuple[int, int]]:
    return {FIRST: (shape[1], shape[2]), LAST: (shape[0], shape[1])}


def _orders(shapes: set[Shape], known: Slicings) -> dict[Shape, str]:
    """The number of slices varies between scans, so it will sometimes happen to equal a side."""
    guesses, seen = {shape: guessed_order(shape) for shape in shapes}, set(known)
    kin = defaultdict(set)  # by an order, the size of a frame in that order, and their own guess
    for shape, guess in guesses.items():
        for order, frame in _frames(shape).items():
            kin[order, frame, guess].add(shape)
    everyone = {order for order, *_ in known} or set(guesses.values()) - {""}

    def settled(shape: Shape) -> str:
        if is_clear(shape):
            return guesses[shape]
        frames = _frames(shape).items()
        votes = {o for o, frame in frames if len(kin[o, frame, o]) > (guesses[shape] == o)}
        votes = votes or {o for o, frame in frames if (o, *frame) in seen}
        if not (votes or guesses[shape]):
            votes = {o for o, frame in frames if len(kin[o, frame, ""]) > 1} or everyone
        return min(votes) if len(votes) == 1 else guesses[shape]

    return {shape: settled(shape) for shape in shapes}
