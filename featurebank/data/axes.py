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


def with_orders(samples: list[Sample], usual: str) -> tuple[list[Sample], str]:
    """And the order that they all have, if they do. `usual` is that of a set's earlier arrays."""
    shapes = {
        (number, view): shape
        for number, sample in enumerate(samples)
        for view, source in sample.views.items()
        if (shape := _shape(source))
    }
    orders, samples = _orders(set(shapes.values()), usual), list(samples)
    for (number, view), shape in shapes.items():
        if orders[shape] != guessed_order(shape):  # only then, as it changes the sample's hash
            views = dict(samples[number].views)
            views[view] = replace(views[view], part=orders[shape])
            samples[number] = replace(samples[number], views=views)
    found = {order or FIRST for order in orders.values()}
    return samples, found.pop() if len(found) == 1 else ""


def _shape(source: Source) -> Shape | None:
    if source.array is not None:
        return stack_shape(source.array)
    if source.files[0].name.lower().endswith(".npy"):
        with suppress(UnreadableError), decoding(None):
            return stack_shape(load_array(source.files[0]))
    return None


def _orders(shapes: set[Shape], usual: str) -> dict[Shape, str]:
    """The number of slices varies between scans, so it will sometimes happen to equal a side."""
    guesses = {shape: guessed_order(shape) for shape in shapes}
    kin = defaultdict(set)  # by an order, the size of a frame in that order, and their own guess
    for shape, guess in guesses.items():
        kin[FIRST, shape[1:3], guess].add(shape)
        kin[LAST, shape[:2], guess].add(shape)
    everyone = set(guesses.values()) - {""}

    def settled(shape: Shape) -> str:
        if is_clear(shape):
            return guesses[shape]
        frames = {FIRST: shape[1:3], LAST: shape[:2]}
        votes = {o for o, frame in frames.items() if len(kin[o, frame, o]) > (guesses[shape] == o)}
        if not (votes or guesses[shape] or usual):
            votes = {o for o, frame in frames.items() if len(kin[o, frame, ""]) > 1} or everyone
        return min(votes) if len(votes) == 1 else usual or guesses[shape]

    return {shape: settled(shape) for shape in shapes}
