"""One fit's rows, device and random numbers, and training by Adam."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor
from torch.nn import functional as F

from featurebank.compute.devices import choose_devices, head_device
from featurebank.errors import FeaturebankError, notice
from featurebank.targets.lesson import Lesson

MIN_BATCHES = 8
BEND = 0.1  # standard deviations: beyond this a value's loss grows as its error, not as the square


def training_device() -> str:
    """One card at most. Apple's GPU gains nothing on networks this small."""
    wanted = head_device.get()
    if wanted in ("cpu", "mps") or (wanted == "auto" and not torch.cuda.is_available()):
        return "cpu"
    try:
        [device] = choose_devices(wanted, most=1)
    except FeaturebankError:  # it worked when the command began, but other workers may fill it
        notice(f"Some fits ran on the CPU, because {wanted} had no room.")
        return "cpu"
    if device != "cpu":
        torch.cuda.set_device(device)  # or torch would take memory on the first card too
    return device


def batch_count(rows: int, size: int) -> int:
    # A small table gets smaller batches, or its epochs would hold too few steps to learn.
    return min(max(math.ceil(rows / size), MIN_BATCHES), rows)


def table_loss(logits: Tensor, y: Tensor, marks: bool) -> Tensor:
    """The mean loss of a table's known cells."""
    known, y = ~y.isnan(), y.nan_to_num()
    if marks:
        losses = F.binary_cross_entropy_with_logits(logits, y, reduction="none")
    else:
        losses = F.smooth_l1_loss(logits, y, reduction="none", beta=BEND)
    return (losses * known).mean()


class Layer(NamedTuple):
    weights: Tensor
    bias: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weights)


class Trainer:
    def __init__(
        self, X: np.ndarray, lesson: Lesson, weights: np.ndarray, random_state: int | None
    ) -> None:
        self.device = training_device()
        seed = int(check_random_state(random_state).randint(2**31 - 1))
        self.generator = torch.Generator(self.device).manual_seed(seed)
        self.rows = torch.tensor(np.ascontiguousarray(X), device=self.device)
        self.form, self.y = lesson.form, torch.tensor(lesson.y, device=self.device)
        self.row_weights = torch.tensor(weights, dtype=torch.float32, device=self.device)
        self.n_features, self.n_classes = X.shape[1], lesson.outputs
        self.loss_curve: list[float] = []
        self.accuracy_curve: list[float] = []

    def uniform(self, *shape: int) -> Tensor:
        return self.rows.new_empty(shape).uniform_(generator=self.generator)

    def normal(self, *shape: int) -> Tensor:
        return self.rows.new_empty(shape).normal_(generator=self.generator)

    def drop(self, values: Tensor, share: float) -> Tensor:
        return values * self.uniform(*values.shape).ge_(share).div_(1 - share)

    def dense_layer(self, inputs: int, outputs: int) -> Layer:
        """Glorot's uniform weights."""
        limit = math.sqrt(6 / (inputs + outputs))
        return Layer(limit * (2 * self.uniform(inputs, outputs) - 1), self.rows.new_zeros(outputs))

    def batches(self, size: int) -> tuple[Tensor, ...]:
        """One epoch's row numbers, shuffled."""
        order = torch.randperm(len(self.rows), generator=self.generator, device=self.device)
        return order.tensor_split(self.batch_count(size))

    def batch_count(self, size: int) -> int:
        return batch_count(len(self.rows), size)

    def score(self, logits: Tensor, batch: Tensor | slice = slice(None)) -> tuple[Tensor, Tensor]:
        """The weighted loss and the plain accuracy of these rows. A table has no accuracy."""
        if self.form != "classes":
            return table_loss(logits, self.y[batch], self.form == "marks"), logits.new_zeros(())
        codes = self.y[batch].long()
        losses = F.cross_entropy(logits, codes, reduction="none") * self.row_weights[batch]
        return losses.mean(), (logits.argmax(dim=1) == codes).float().mean()

    def record(self, loss: Tensor, accuracy: Tensor) -> None:
        self.loss_curve.append(float(loss))
        self.accuracy_curve.append(float(accuracy))

    def classify(
        self,
        logits_of: Callable[[Tensor], Tensor],
        layers: list[Layer],
        rate: float,
        epochs: int,
        batch_size: int,
    ) -> None:
        """Train the layers in place. An epoch's record is the mean over its batches."""
        descend = Adam(layers, rate, steps=epochs * self.batch_count(batch_size))
        for _ in range(epochs):
            totals = self.rows.new_zeros(2)
            for batch in self.batches(batch_size):
                loss, accuracy = self.score(logits_of(self.rows[batch]), batch)
                descend(loss)
                totals += len(batch) * torch.stack([loss.detach(), accuracy])
            self.record(*totals / len(self.rows))


class Adam:
    """Steps that change the layers in place, at a rate that falls to zero."""

    def __init__(self, layers: list[Layer], rate: float, steps: int) -> None:
        parts = [part.requires_grad_() for layer in layers for part in layer]
        self.optimizer = torch.optim.Adam(parts, lr=rate, fused=True)
        self.schedule = torch.optim.lr_scheduler.LinearLR(self.optimizer, 1, 0, steps)

    def __call__(self, loss: Tensor) -> None:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.schedule.step()
