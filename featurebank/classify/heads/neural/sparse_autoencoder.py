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
    return rho * (rho / q).log() + (1 - rho) * ((1 - rho) / (1 - q)).log()


def squared_weights(layers: list[Layer]) -> Tensor:
    return torch.stack([layer.weights.square().sum() for layer in layers]).sum()


def pretrain(
    trainer: Trainer, x: Tensor, width: int, rho: float, cs: float, cw: float, iterations: int
) -> Layer:
    """The encoder of an autoencoder of x whose units are active rho of the time."""
    mean = x.mean(dim=0)
    centred = x - mean

    def loss(layers: list[Layer]) -> Tensor:
        encoder, decoder = layers
        c = encoder(centred).sigmoid_()
        z = decoder(c - rho).sigmoid_()
        error = F.mse_loss(z, x, reduction="sum") / len(x)
        sparsity = kl_divergence(rho, c.mean(dim=0)).sum()
        return error + cs * sparsity + cw / 2 * squared_weights(layers)

    # Starting with the means of c and z in place saves the iterations that would find them.
    layers = [trainer.dense_layer(x.shape[1], width), trainer.dense_layer(width, x.shape[1])]
    layers[0].bias.fill_(rho).logit_()
    layers[1].bias.copy_(mean.logit(eps=1e-3))
    for step in descend(loss, layers, iterations):
        layers = step
    weights, bias = layers[0]
    return Layer(weights, bias - mean @ weights)


def soften(encoder: Layer, x: Tensor) -> Layer:
    """Scale down each unit whose input to the sigmoid has a deviation above 0.5.

    On wide tables, pretraining drives the codes to 0 and 1, where no gradient gets through.
    """
    inputs = encoder(x)
    scale, mean = 0.5 / inputs.std(dim=0).clamp(min=0.5), inputs.mean(dim=0)
    return Layer(encoder.weights * scale, (encoder.bias - mean) * scale + mean)


def classify(
    trainer: Trainer, layers: list[Layer], x: Tensor, penalty: float, iterations: int, record: bool
) -> list[Layer]:
    """These layers, trained together to tell the classes from x."""
    stack = CentredStack(layers, x, min_spread=0.02)

    def loss(layers: list[Layer]) -> Tensor:
        cross_entropy, _ = trainer.score(stack.output(layers, x))
        # Over the row count, as in logistic regression: a small table needs more restraint.
        return cross_entropy + penalty / len(x) / 2 * squared_weights(layers)

    layers = stack.layers
    for layers in descend(loss, stack.layers, iterations):
        if record:
            trainer.record(*trainer.score(stack.output(layers, x)))
    return stack.plain(layers)


def descend(
    loss: Callable[[list[Layer]], Tensor], start: list[Layer], iterations: int
) -> Iterator[list[Layer]]:
    """The layers after each iteration."""
    parts = [part for layer in start for part in layer]

    def unpack(w: Tensor) -> list[Layer]:
        pieces = w.split([part.numel() for part in parts])
        shaped = [piece.view_as(part) for piece, part in zip(pieces, parts, strict=True)]
        return list(map(Layer, shaped[::2], shaped[1::2]))

    flat = torch.cat([part.flatten() for part in parts])
    path = scaled_conjugate_gradient(lambda w: loss(unpack(w)), flat)
    return map(unpack, islice(path, iterations))
