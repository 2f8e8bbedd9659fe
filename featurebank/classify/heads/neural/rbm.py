"""A restricted Boltzmann machine, with energy -a.v - b.h - v'Wh."""

from dataclasses import dataclass

import torch
from torch import Tensor

from featurebank.classify.heads.neural.training import Layer, Trainer

PRETRAIN_BATCH = 32


@dataclass
class RBM:
    W: Tensor
    a: Tensor
    b: Tensor

    def hidden(self, v: Tensor) -> Tensor:
        return torch.addmm(self.b, v, self.W).sigmoid_()

    def visible(self, h: Tensor) -> Tensor:
        return torch.addmm(self.a, h, self.W.T).sigmoid_()

    def learn(self, v0: Tensor, rate: float, generator: torch.Generator) -> None:
        """One step of contrastive divergence (CD-1) on a batch of rows."""
        h0 = self.hidden(v0)
        v1 = self.visible(torch.empty_like(h0).uniform_(generator=generator).lt_(h0))
        h1 = self.hidden(v1)
        # W += rate * (v0'h0 - v1'h1) / batch, in one pass over W.
        self.W.addmm_(torch.cat([v0, v1]).T, torch.cat([h0, -h1]), alpha=rate / len(v0))
        self.a += rate * (v0 - v1).mean(dim=0)
        self.b += rate * (h0 - h1).mean(dim=0)


def pretrain(trainer: Trainer, rows: Tensor, width: int, rate: float, epochs: int) -> Layer:
    # The bias starts by explaining the means, so that no hidden unit is spent on them.
    a = rows.mean(dim=0).logit(eps=1e-3)
    machine = RBM(0.01 * trainer.normal(rows.shape[1], width), a, rows.new_zeros(width))
    for _ in range(epochs):
        for batch in trainer.batches(PRETRAIN_BATCH):
            machine.learn(rows[batch], rate, trainer.generator)
    return Layer(machine.W, machine.b)
