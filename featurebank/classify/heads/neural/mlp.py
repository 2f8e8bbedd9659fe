"""The dense layers that Wang and Yan (Scientific Reports 14:9843, 2024) put on InceptionV4."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from featurebank.classify.heads.base import registered
from featurebank.classify.heads.neural.base import NeuralHead
from featurebank.classify.heads.space import Choice, Integer, Real, decode
from featurebank.targets.lesson import KINDS

if TYPE_CHECKING:
    from torch import Tensor

    from featurebank.classify.heads.neural.training import Layer, Trainer


@registered
class MLP(NeuralHead):
    name = "mlp"
    summary = "Multilayer perceptron: ReLU layers with dropout, trained by Adam"
    targets = KINDS
    space = {
        "layers": Choice((1, 2)),
        "width": Integer(16, 512, log=True),
        "rate": Real(2e-4, 1e-2, log=True),
        "dropout": Real(0, 0.6),
    }

    layers: int = 1
    width: int = 128
    rate: float = 3e-3
    dropout: float = 0.4
    epochs: int = 20
    batch_size: int = 64

    def size_share(self, n_features: int, n_classes: int) -> float:
        largest = MLP(**decode(self.space, [1] * len(self.space)))
        return self._size(n_features, n_classes) / largest._size(n_features, n_classes)

    def _size(self, n_features: int, n_classes: int) -> int:
        shapes = self._shapes(n_features, n_classes)
        return sum((inputs + 1) * outputs for inputs, outputs in shapes)

    def _shapes(self, n_features: int, n_classes: int) -> list[tuple[int, int]]:
        return list(pairwise([n_features, *[self.width] * self.layers, n_classes]))

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        shapes = self._shapes(trainer.n_features, trainer.n_classes)
        layers = [trainer.dense_layer(*shape) for shape in shapes]

        def logits(values: "Tensor") -> "Tensor":
            for layer in layers[:-1]:
                values = trainer.drop(layer(values).relu(), self.dropout)
            return layers[-1](values)

        trainer.classify(logits, layers, self.rate, self.epochs, self.batch_size)
        return layers

    def _forward(self, X: np.ndarray) -> np.ndarray:
        return self._dense(X, lambda values: np.maximum(values, 0))
