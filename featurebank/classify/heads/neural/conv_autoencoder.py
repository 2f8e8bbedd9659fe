"""The CDAE's layers in torch, and their pretraining."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from featurebank.classify.heads.neural.training import Adam, Layer, Trainer

PRETRAIN_RATE = 3e-3
PRETRAIN_BATCH = 64
WINDOW = 64


def decoder_layer(trainer: Trainer, inputs: int, outputs: int) -> Layer:
    """He's normal weights, shaped (outputs, inputs, 3)."""
    weights = math.sqrt(2 / (3 * inputs)) * trainer.normal(outputs, inputs, 3)
    return Layer(weights, weights.new_zeros(outputs))


def encoder_layer(trainer: Trainer, inputs: int, outputs: int) -> Layer:
    """A layer that starts by losing little of its input.

    Channels come in pairs of opposite sign, and a high bias keeps ReLU open. As max(a, b) -
    max(-a, -b) = a + b, the next layer can then read a linear function of x through the pooling.
    That sum blurs neighbouring columns, which kernels made of differences sharpen again.
    """
    weights = 0.8 / inputs * trainer.normal(outputs, inputs, 4).diff()
    weights[1::2] = -weights[:-1:2]
    weights[:, 1::2] = -weights[:, :-1:2]
    return Layer(weights, weights.new_full((outputs,), 2.0))


def as_signal(rows: Tensor) -> Tensor:
    """One-channel images of height 1, which CPUs convolve faster than they do 1-D signals."""
    return F.pad(rows, (0, -rows.shape[1] % 4))[:, None, None, :]


def convolve(layer: Layer, signal: Tensor) -> Tensor:
    kernel = layer.weights[:, :, None].to(memory_format=torch.channels_last)
    return F.conv2d(signal, kernel, layer.bias, padding=(0, 1))


def encode(encoder: list[Layer], signal: Tensor) -> Tensor:
    for layer in encoder:
        # Pooling first gives the same result as ReLU first, for half the work.
        signal = F.max_pool2d(convolve(layer, signal), (1, 2)).relu()
    return signal


def flat_code(encoder: list[Layer], rows: Tensor) -> Tensor:
    """Position by position, and channel by channel within each."""
    return encode(encoder, as_signal(rows)).permute(0, 2, 3, 1).flatten(1)


def decode(decoder: list[Layer], code: Tensor) -> Tensor:
    first, second = decoder
    hidden = convolve(first, F.interpolate(code, scale_factor=(1, 2))).relu()
    return convolve(second, F.interpolate(hidden, scale_factor=(1, 2)))


def pretrain(trainer: Trainer, channels: int, noise: float, epochs: int) -> list[Layer]:
    """The encoder of an autoencoder that removes Gaussian noise from the rows."""
    encoder = [encoder_layer(trainer, 1, channels), encoder_layer(trainer, channels, 2 * channels)]
    decoder = [decoder_layer(trainer, 2 * channels, channels), decoder_layer(trainer, channels, 1)]
    descend = Adam(encoder + decoder, PRETRAIN_RATE, epochs * trainer.batch_count(PRETRAIN_BATCH))
    # The same few weights serve every position, so one window of columns is enough for a step.
    windows = trainer.rows.unfold(1, min(WINDOW, trainer.n_features), 1)
    for _ in range(epochs):
        for batch in trainer.batches(PRETRAIN_BATCH):
            starts = torch.empty_like(batch).random_(windows.shape[1], generator=trainer.generator)
            clean = as_signal(windows[batch, starts])
            noisy = clean + noise * trainer.normal(*clean.shape)
            descend(F.mse_loss(decode(decoder, encode(encoder, noisy)), clean) / 2)
    return encoder
