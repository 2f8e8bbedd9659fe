"""The DSSAE's two losses, each minimised over all rows by scaled conjugate gradient."""

from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional as F

from featurebank.classify.heads.neural.centring import CentredStack
from featurebank.classify.heads.neural.scg import scaled_conjugate_gradient
from featurebank.classify.heads.neural.training import Layer, Trainer


def kl_divergence(rho: float, q: Tensor) -> Tensor:
    q = q.clamp(1e-6, 1 - 1e-6)
    return torch.xlogy(rho, rho / q) + torch.xlogy(1 - rho, (1 - rho) / (1 - q))


def squared_weights(layers: list[Layer]) -> Tensor:
    return torch.stack([layer.weights.square().sum() for layer in layers]).sum()


def pretrain(
    trainer: Trainer, x: Tensor, width: int, rho: float, cs: float, cw: float, iterations: int
) -> Layer:
    """The encoder of an autoencoder of x whose units are active rho of the time."""
    mean = x.mean(dim=0)
    centred = x - mean
    encoder = trainer.dense_layer(x.shape[1], width)
    decoder = trainer.dense_layer(width, x.shape[1])
    encoder.bias.fill_(rho).logit_(eps=1e-3)
    decoder.bias.copy_(mean.logit(eps=1e-3))

    def loss(layers: list[Layer]) -> Tensor:
        c = layers[0](centred).sigmoid_()
        z = layers[1](c - rho).sigmoid_()
        error = F.mse_loss(z, x, reduction="sum") / len(x)
        sparsity = kl_divergence(rho, c.mean(dim=0)).sum()
        return error + cs * sparsity + cw / 2 * squared_weights(layers)

    for encoder, _ in descend(loss, [encoder, decoder], iterations):
        pass
    return Layer(encoder.weights, encoder.bias - mean @ encoder.weights)


def classify(trainer, layers, x, cw, iterations, record=True):
    stack = CentredStack(layers, x)
    scores = None

    def loss(layers: list[Layer]) -> Tensor:
        nonlocal scores
        scores = trainer.score(stack.output(layers, x))
        return scores[0] + cw / 2 * squared_weights(layers)

    layers = stack.layers
    for layers in descend(loss, stack.layers, iterations):
        if record:
            trainer.record(scores[0].detach(), scores[1])
    return stack.plain(layers)


def descend(
    loss: Callable[[list[Layer]], Tensor], start: list[Layer], iterations: int
) -> Iterator[list[Layer]]:
    parts = [part for layer in start for part in layer]

    def unpack(w: Tensor) -> list[Layer]:
        pieces = w.split([part.numel() for part in parts])
        shaped = [piece.view_as(part) for piece, part in zip(pieces, parts, strict=True)]
        return list(map(Layer, shaped[::2], shaped[1::2]))

    flat = torch.cat([part.flatten() for part in parts])
    path = scaled_conjugate_gradient(lambda w: loss(unpack(w)), flat)
    return map(unpack, islice(path, iterations))
