"""Better coordinates in which to train a stack of sigmoid layers.

Inputs in [0, 1] share a large mean and vary little about it, which makes descent crawl. So each
layer is trained on its inputs less their starting mean, over their spread, and rewritten for plain
inputs afterwards. The network computes the same function in both forms.
"""

from torch import Tensor

from featurebank.classify.heads.neural.training import Layer


class CentredStack:
    def __init__(self, layers: list[Layer], rows: Tensor, min_spread: float) -> None:
        """A small `min_spread` revives faint inputs, and lets them take large steps."""
        self.layers: list[Layer] = []
        self.scales: list[tuple[Tensor, Tensor]] = []
        for layer in layers:
            mean = rows.mean(dim=0)
            spread = (rows - mean).square().mean().sqrt().clamp(min=min_spread)
            self.scales.append((mean, spread))
            self.layers.append(Layer(layer.weights * spread, layer.bias + mean @ layer.weights))
            rows = layer(rows).sigmoid()

    def output(self, layers: list[Layer], values: Tensor) -> Tensor:
        """The last layer's result, before any sigmoid."""
        for i, (layer, (mean, spread)) in enumerate(zip(layers, self.scales, strict=True)):
            values = layer(((values.sigmoid() if i else values) - mean).div_(spread))
        return values

    def plain(self, layers: list[Layer]) -> list[Layer]:
        return [
            Layer(weights / spread, bias - mean @ weights / spread)
            for (weights, bias), (mean, spread) in zip(layers, self.scales, strict=True)
        ]
