"""The convolutional denoising autoencoder of doi:10.1038/s41598-024-72900-3 (leukaemia, 2024)."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurebank.classify.heads.base import registered
from featurebank.classify.heads.neural.base import NeuralHead
from featurebank.classify.heads.space import Integer, Real

if TYPE_CHECKING:
    from torch import Tensor

    from featurebank.classify.heads.neural.training import Layer, Trainer

LOGIT_GAIN = 32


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
        """The pretrained encoder and a linear layer after it, trained together on clean rows."""
        from featurebank.classify.heads.neural.conv_autoencoder import flat_code, pretrain
        from featurebank.classify.heads.neural.training import Layer

        encoder = pretrain(trainer, self.channels, self.noise, self.pretrain_epochs)
        sample = flat_code(encoder, trainer.rows[trainer.batches(256)[0]]).detach()
        mean, size = sample.mean(dim=0), sample.shape[1]
        last = Layer(mean.new_zeros(size, trainer.n_classes), mean.new_zeros(trainer.n_classes))
        # Adam moves every weight alike, so without this a longer code would take larger steps.
        gain = LOGIT_GAIN / size**0.5

        def logits(rows: "Tensor") -> "Tensor":
            return gain * last(trainer.drop(flat_code(encoder, rows) - mean, self.dropout))

        trainer.classify(logits, [*encoder, last], self.rate, self.epochs, self.batch_size)
        return [*encoder, Layer(gain * last.weights, gain * (last.bias - mean @ last.weights))]

    def _forward(self, X: np.ndarray) -> np.ndarray:
        *encoder, (last_weights, last_bias) = self._layers()
        signal = np.pad(X, ((0, 0), (0, -X.shape[1] % 4)))[:, :, None]
        for kernel, bias in encoder:
            windows = sliding_window_view(np.pad(signal, ((0, 0), (1, 1), (0, 0))), 3, axis=1)
            signal = np.tensordot(windows, kernel, axes=((2, 3), (1, 2))) + bias
            signal = np.maximum(signal[:, ::2], signal[:, 1::2]).clip(min=0)
        return signal.reshape(len(X), -1) @ last_weights + last_bias
