"""The attention head in torch, for training. `Attention.evidence` is the same in NumPy."""

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from featurebank.bank.parts import VIEW, ManyParts, Parts
from featurebank.classify.heads.neural.training import training_device
from featurebank.classify.transform import MOST_DEVIATIONS, Transform

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.attention import Attention

SCALED_BY = 256, 16  # so many samples, and parts of each, give the columns' means and deviations


class Network:
    def __init__(
        self, head: "Attention", samples: ManyParts, outputs: int, rng: np.random.Generator
    ) -> None:
        self.device, self.rng, self.dropout = torch.device(training_device()), rng, head.dropout
        chosen = samples.take(np.sort(rng.permutation(len(samples))[: SCALED_BY[0]]))
        some = [p.take(rng.permutation(len(p.codes))[: SCALED_BY[1]]).values for p in chosen]
        values, [first] = np.concatenate(some), chosen.take(np.arange(1))
        self.scaling = Transform.standardising(
            values, np.arange(len(values)), np.empty((0, 2), int)
        )
        self.side = math.isqrt(len(first.codes)) if first.kind == "patches" else 0
        self.kind = first.kind
        self.shift = 1  # the grid moves by up to so many patches, against learning by heart
        self._buffer = torch.empty(0)

        def uniform(inputs: int, *shape: int) -> Tensor:
            return self.tensor(rng.uniform(-1, 1, shape) / math.sqrt(inputs))

        columns, width, queries = values.shape[1], head.width, head.queries
        places = [math.ceil(self.side / 2)] * 2 if self.side else [int(first.places[-1, VIEW]) + 1]
        self.learnt = {
            "inner": uniform(columns, width, columns),
            "bias": self.tensor(np.zeros(width)),
            "position": self.tensor(np.zeros((*places, width))),
            "queries": uniform(width, width, queries),
            "outer": uniform(queries * width, queries, width, outputs),
        }
        if self.side:
            self.learnt["kernel"] = uniform(9 * width, width, width, 3, 3)
        for part in self.learnt.values():
            part.requires_grad_()

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.device)

    def __call__(self, batch: list[Parts]) -> Tensor:
        learnt, inputs = self.learnt, self._scaled(batch)
        # As a convolution, this product runs in oneDNN, which is far quicker on AMD's processors.
        as_image = inputs.view(len(batch) if self.side else 1, self.side or 1, -1, inputs.shape[1])
        hidden = F.conv2d(
            as_image.permute(0, 3, 1, 2), learnt["inner"][..., None, None], learnt["bias"]
        )
        if self.side:
            hidden, absent = self._cells(hidden), hidden.new_zeros(())
        else:
            hidden, absent = self._frames(hidden[0, :, 0].T, batch)
        hidden = F.layer_norm(hidden, hidden.shape[2:])
        pooled = ((hidden @ learnt["queries"] + absent).softmax(dim=1).mT @ hidden).flatten(1)
        return (pooled * self.tensor(self._kept(*pooled.shape))) @ learnt["outer"].flatten(0, 1)

    def _cells(self, hidden: Tensor) -> Tensor:
        moved = hidden.roll(self.rng.integers(-self.shift, self.shift + 1, 2).tolist(), (2, 3))
        position = self.learnt["position"].permute(2, 0, 1)
        cells = F.max_pool2d(moved, 2, ceil_mode=True).relu() + position
        cells = cells + F.conv2d(cells, self.learnt["kernel"], padding=1).relu()
        return cells.flatten(2).mT

    def _frames(self, hidden: Tensor, batch: list[Parts]) -> tuple[Tensor, Tensor]:
        """Padded to one length, with what keeps attention off the padding."""
        views = np.concatenate([parts.places[:, VIEW] for parts in batch]).astype(int)
        counts = np.array([len(parts.codes) for parts in batch])
        each = (hidden.relu() + self.learnt["position"][views]).split(counts.tolist())
        absent = np.where(np.arange(counts.max()) < counts[:, None], 0, -np.inf)
        padded = nn.utils.rnn.pad_sequence(list(each), batch_first=True)
        return padded, self.tensor(absent[..., None])

    def _scaled(self, batch: list[Parts]) -> Tensor:
        """All the batch's parts, standardised. Each sample lacks some columns in all of its own."""
        counts, mean, scale = [len(p.codes) for p in batch], self.scaling.mean, self.scaling.scale
        kept, (low, step) = self._kept(len(batch), len(mean)), np.stack([p.scale for p in batch], 1)
        offsets, factors = self.tensor(kept * np.array([low - mean, step]) / scale)
        if len(self._buffer) < sum(counts):  # fresh memory for each batch would take as long again
            self._buffer = torch.empty(sum(counts), len(mean), device=self.device)
        inputs, limit = self._buffer[: sum(counts)], MOST_DEVIATIONS / (1 - self.dropout)
        for n, own in enumerate(inputs.split(counts)):
            own.copy_(torch.from_numpy(batch[n].codes))
            own.mul_(factors[n]).add_(offsets[n]).clamp_(-limit, limit)
        return inputs

    def _kept(self, *shape: int) -> np.ndarray:
        """Dropout's factors."""
        return (self.rng.random(shape, np.float32) >= self.dropout) / np.float32(1 - self.dropout)
