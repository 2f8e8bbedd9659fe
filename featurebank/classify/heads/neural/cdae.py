"""The convolutional denoising autoencoder of doi:10.1038/s41598-024-72900-3 (leukaemia, 2024)."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurebank.classify.heads.base import registered
from featurebank.classify.heads.neural.base import NeuralHead
from featurebank.classify.heads.space import Integer, Real

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.training import Layer, Trainer


@registered
class CDAE(NeuralHead):
    name = "cdae"
    summary = "Convolutional denoising autoencoder along the feature vector, then fine-tuning"
    space = {
        "channels": Integer(4, 8, log=True),
        "noise": Real(0.05, 0.5),
        "rate": Real(3e-4, 1e-2, log=True),
        "dropout": Real(0, 0.6),
        "batch_size": Integer(16, 64, log=True),
    }

    channels: int = 4
    noise: float = 0.2
    rate: float = 2e-3
    dropout: float = 0.2
    pretrain_epochs: int = 3
    epochs: int = 14
    batch_size: int = 32

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        from featurebank.classify.heads.neural.conv_autoencoder import classify, pretrain

        encoder = pretrain(trainer, self.channels, self.noise, self.pretrain_epochs)
        return classify(trainer, encoder, self.dropout, self.rate, self.epochs, self.batch_size)

    def _forward(self, X: np.ndarray) -> np.ndarray:
        *encoder, (last_weights, last_bias) = self._layers()
        signal = np.pad(X, ((0, 0), (0, -X.shape[1] % 4)))[:, :, None]
        for kernel, bias in encoder:
            windows = sliding_window_view(np.pad(signal, ((0, 0), (1, 1), (0, 0))), 3, axis=1)
            signal = np.tensordot(windows, kernel, axes=((2, 3), (1, 2))) + bias
            signal = np.maximum(signal[:, ::2], signal[:, 1::2]).clip(min=0)
        return signal.reshape(len(X), -1) @ last_weights + last_bias
