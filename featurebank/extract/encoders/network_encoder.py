"""A frozen network as an encoder. It imports neither torch nor OpenVINO until it has to run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurebank.bank.layout import DRIFT
from featurebank.data.sample import Frame
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.encoders.weights import Weights, matching_weights
from featurebank.extract.inputs import masked, probe_frame, resized, variants
from featurebank.extract.runtimes import Runtime, open_runtime
from featurebank.spec import Network

MOST_SENT = 1 << 20  # bytes of a frame; a larger one is resized where it is decoded


@dataclass
class NetworkEncoder(Encoder):
    network: Network

    def prepare(self, frame: Frame, seed: int, whole: bool = False) -> list[np.ndarray]:
        is_plain = frame.mask is None and not (self.spec.filters or self.spec.augment)
        if whole and is_plain and frame.pixels.size <= MOST_SENT:
            return [np.ascontiguousarray(frame.pixels)]
        frames = variants(resized(frame, self.spec.size, crop=True), self.spec, seed)
        return [np.ascontiguousarray(masked(each)) for each in frames]

    @cached_property
    def resizes(self) -> bool:
        """Whether its device does, and gives nearly the same features for the probe as Pillow."""
        if not self.runtime.resizes:
            return False
        images = [probe_frame().pixels, self.prepare(probe_frame(), 0)[0]]
        own, usual = self.runtime.start(images)().rows
        return bool(np.linalg.norm(own - usual) <= DRIFT["fp16"] / 2 * np.linalg.norm(usual))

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
