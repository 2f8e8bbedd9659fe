"""The convolutional denoising autoencoder of doi:10.1038/s41598-024-72900-3 (leukaemia, 2024)."""

import math
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurebank.classify.heads.neural.base import NeuralHead
from featurebank.classify.space import Integer, Real, Space

if TYPE_CHECKING:
    from torch import Tensor

    from featurebank.classify.heads.neural.training import Layer, Trainer


class CDAE(NeuralHead):
    name = "cdae"
    summary = "Convolutional denoising autoencoder along the feature vector, then fine-tuning"
    space: ClassVar[Space] = {
        "channels": Integer(4, 16, log=True),
        "noise": Real(0.05, 0.5),
        "rate": Real(1e-3, 3e-2, log=True),
        "dropout": Real(0, 0.6),
        "batch_size": Integer(16, 64, log=True),
    }

    def __init__(
        self,
        channels: int = 8,
        noise: float = 0.2,
        rate: float = 0.01,
        dropout: float = 0.5,
        pretrain_epochs: int = 5,
        epochs: int = 10,
        batch_size: int = 32,
        class_weight: str | None = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.channels = channels
        self.noise = noise
        self.rate = rate
        self.dropout = dropout
        self.pretrain_epochs = pretrain_epochs
        self.epochs = epochs
        self.batch_size = batch_size
        self.class_weight = class_weight
        self.random_state = random_state

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        from featurebank.classify.heads.neural.conv_autoencoder import flat_code, pretrain

        encoder = pretrain(
            trainer, self.channels, self.noise, self.rate, self.pretrain_epochs, self.batch_size
        )
        code_size = 2 * self.channels * math.ceil(trainer.n_features / 4)
        last = trainer.dense_layer(code_size, trainer.n_classes)
        # Adam moves every weight alike, so without this a longer code would take larger steps.
        gain = min(1, (GAIN / code_size) ** POW)

        def logits(rows: "Tensor") -> "Tensor":
            return gain * last(trainer.drop(flat_code(encoder, rows), self.dropout))

        trainer.classify(logits, [*encoder, last], self.rate, self.epochs, self.batch_size)
        return [*encoder, last._replace(weights=gain * last.weights, bias=gain * last.bias)]

    def _forward(self, X: np.ndarray) -> np.ndarray:
        *encoder, (last_weights, last_bias) = self._layers()
        signal = np.pad(X, ((0, 0), (0, -X.shape[1] % 4)))[:, :, None]
        for kernel, bias in encoder:
            windows = sliding_window_view(np.pad(signal, ((0, 0), (1, 1), (0, 0))), 3, axis=1)
            signal = np.tensordot(windows, kernel, axes=((2, 3), (1, 2))) + bias
            signal = np.maximum(signal[:, ::2], signal[:, 1::2]).clip(min=0)
        return signal.reshape(len(X), -1) @ last_weights + last_bias


GAIN = 64
POW = 0.5
