"""Training the attention head, on batches of parts that are read as they are needed."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.special import logit
from sklearn.utils import check_random_state
from torch import Tensor
from torch.nn import functional as F

from featurebank.bank.parts import ManyParts, Parts
from featurebank.classify.heads.base import State
from featurebank.classify.heads.neural.attention_network import Network
from featurebank.classify.heads.neural.training import batch_count, table_loss
from featurebank.classify.transform import Transform
from featurebank.targets.lesson import Lesson

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.attention import Attention

SMOOTHING = 0.05
WEIGHT_DECAY = 0.05
WARM_UP = 0.15  # of the steps
MOMENTUM = 0.9
BATCH_PARTS = 32_768  # tiles in a step, on average; a larger slide gives others in each epoch


def train(
    head: "Attention", samples: ManyParts, lesson: Lesson, weights: np.ndarray
) -> tuple[State, Transform]:
    rng = np.random.default_rng(check_random_state(head.random_state).randint(2**31 - 1))
    network, count = Network(head, samples, lesson.outputs, rng), len(samples)
    batches = batch_count(count, head.batch_size)
    lengths = samples.counts.clip(max=BATCH_PARTS)
    if network.kind == "tiles":  # slides are few and long, so fewer make a step
        batches = max(
            batches, min(count // 4, 16), min(count, math.ceil(lengths.sum() / BATCH_PARTS))
        )
    descend = Descent(network.learnt, head.rate, head.epochs * batches)
    shift, targets = map(network.tensor, _shift_and_targets(lesson, weights))
    curves = torch.zeros(2, head.epochs, device=network.device)
    for epoch in range(head.epochs):
        order = rng.permutation(count)
        counts = matched_counts(lengths, lesson.strata, rng)[order]
        stream = _thinned(samples.take(order), counts, rng)
        for rows in np.array_split(order, batches):
            logits, truth = network(list(islice(stream, len(rows)))), targets[rows]
            if lesson.form == "classes":
                loss = F.cross_entropy(logits + shift, truth)
            else:
                loss = table_loss(logits + shift, truth, lesson.form == "marks")
            descend(loss)
            right = (logits.argmax(dim=1) == truth.argmax(dim=1)).float().mean()
            curves[:, epoch] += torch.stack([loss.detach(), right]) * len(rows) / count
    learnt = network.learnt | {"loss_curve": curves[0]}
    if lesson.form == "classes":
        learnt["accuracy_curve"] = curves[1]
    state = {name: np.ascontiguousarray(part.numpy(force=True)) for name, part in learnt.items()}
    return state, network.scaling


def _shift_and_targets(lesson: Lesson, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Class weights shift the logits in training (Menon and others, 2021).

    Weighted rows would be learnt by heart all the same. Smoothing then has to go towards the
    classes' own shares. A mark is shifted likewise, so that its evidence starts from nothing.
    """
    if lesson.form == "values":
        return np.zeros(lesson.outputs), lesson.y
    y = lesson.y if lesson.form == "marks" else np.eye(lesson.outputs)[lesson.y]
    shares = np.nanmean(y, axis=0)
    shift = logit(shares) if lesson.form == "marks" else -np.log(weights @ y / y.sum(axis=0))
    return shift, (1 - SMOOTHING) * y + SMOOTHING * shares


def matched_counts(counts: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many parts of each sample to train on, so that their number is no clue to the class.

    A sample is cut to the shortest length that any class has at its rank within its own. Where the
    classes are alike in length, little is lost.
    """
    ranks = np.empty(len(counts))
    classes = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    for rows in classes:
        in_order = rows[np.lexsort([rng.random(len(rows)), counts[rows]])]
        ranks[in_order] = (np.arange(len(rows)) + rng.random(len(rows))) / len(rows)
    lengths = [np.sort(counts[rows])[(ranks * len(rows)).astype(int)] for rows in classes]
    return np.min(lengths, axis=0)


def _thinned(samples: ManyParts, counts: np.ndarray, rng: np.random.Generator) -> Iterator[Parts]:
    for parts, count in zip(samples, counts, strict=True):
        if count < len(parts.codes):
            parts = parts.take(rng.permutation(len(parts.codes))[:count])
        yield parts


class Descent:
    """Muon (Jordan and others, 2024) for the two large matrices, and AdamW for the rest.

    Muon gets further in few epochs. torch's own works in bf16, which crawls on most CPUs.
    """

    def __init__(self, learnt: dict[str, Tensor], rate: float, steps: int) -> None:
        large = [learnt[name] for name in ("inner", "kernel") if name in learnt]
        self.momenta = {part: torch.zeros_like(part) for part in large}
        rest = [part for part in learnt.values() if part not in self.momenta]
        self.adam = torch.optim.AdamW(rest, weight_decay=WEIGHT_DECAY, fused=True)
        self.schedule = torch.optim.lr_scheduler.OneCycleLR(
            self.adam, rate, max(steps, 16), pct_start=WARM_UP, cycle_momentum=False
        )

    def __call__(self, loss: Tensor) -> None:
        loss.backward()
        [rate] = map(float, self.schedule.get_last_lr())
        for part, momentum in self.momenta.items():
            assert part.grad is not None
            momentum.mul_(MOMENTUM).add_(part.grad)
            step = _orthogonal(part.grad.add_(momentum, alpha=MOMENTUM).flatten(1))
            size = 0.2 * math.sqrt(max(step.shape))  # that of Adam's steps
            part.data.mul_(1 - rate * WEIGHT_DECAY).sub_(step.view_as(part), alpha=rate * size)
            part.grad = None
        self.adam.step()
        self.adam.zero_grad()
        self.schedule.step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """Its singular values brought near 1, by Muon's Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
