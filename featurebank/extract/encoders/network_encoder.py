"""A frozen network as an encoder. It imports neither torch nor OpenVINO until it has to run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurebank.data.sample import Frame
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.encoders.weights import Weights, matching_weights
from featurebank.extract.inputs import network_image, resized, variants
from featurebank.extract.runtimes import Runtime, open_runtime
from featurebank.spec import Network


@dataclass
class NetworkEncoder(Encoder):
    network: Network

    def prepare(self, frame: Frame, seed: int) -> np.ndarray:
        frames = variants(resized(frame, self.spec.size, crop=True), self.spec, seed)
        return np.stack([network_image(each) for each in frames])

    @cached_property
    def runtime(self) -> Runtime:
        return open_runtime(self.network, self.spec.size, self._weights, self.options, self.alone)

    def names(self) -> list[str]:
        widths = self.runtime.widths
        blocks = ["logit" if self.network.readout == "logits" else "final"]
        blocks += [f"stage{n + 1}_{s}" for n in range(len(widths) // 2) for s in ("mean", "std")]
        return [f"{b}_{i}" for b, width in zip(blocks, widths, strict=True) for i in range(width)]

    def check_files(self) -> None:
        assert self._weights is not None

    @cached_property
    def _weights(self) -> Weights:
        return matching_weights(self.network, self.options.weights)
