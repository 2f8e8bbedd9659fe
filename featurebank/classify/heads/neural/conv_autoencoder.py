"""The CDAE's layers in torch, and their pretraining."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from featurebank.classify.heads.neural.training import Adam, Layer, Trainer

WINDOW = 64


def conv_layer(trainer: Trainer, inputs: int, outputs: int) -> Layer:
    """He's normal weights, shaped (outputs, inputs, 3)."""
    weights = math.sqrt(2 / (3 * inputs)) * trainer.normal(outputs, inputs, 3)
    return Layer(weights, weights.new_zeros(outputs))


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


def pretrain(
    trainer: Trainer, channels: int, noise: float, rate: float, epochs: int, batch_size: int
) -> list[Layer]:
    """The encoder of an autoencoder that removes Gaussian noise from the rows."""
    encoder = [conv_layer(trainer, 1, channels), conv_layer(trainer, channels, 2 * channels)]
    decoder = [conv_layer(trainer, 2 * channels, channels), conv_layer(trainer, channels, 1)]
    descend = Adam(encoder + decoder, rate, steps=epochs * trainer.batch_count(batch_size))
    # The same few weights serve every position, so one window of columns is enough for a step.
    windows = trainer.rows.unfold(1, min(WINDOW, trainer.n_features), 1)
    for _ in range(epochs):
        for batch in trainer.batches(batch_size):
            starts = torch.randint_like(batch, windows.shape[1], generator=trainer.generator)
            clean = as_signal(windows[batch, starts])
            noisy = clean + noise * trainer.normal(*clean.shape)
            descend(F.mse_loss(decode(decoder, encode(encoder, noisy)), clean) / 2)
    return encoder
