"""One feature set's spec, brought to life on this machine."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from featurebank.bank.layout import FeatureSet
from featurebank.errors import FeaturebankError
from featurebank.extract.encoders.weights import matching_weights
from featurebank.extract.inputs import probe_input, texture_names
from featurebank.extract.runtimes import Pending, Runtime, open_runtime
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec


class Encoder:
    """Loads its network on first use, and refuses to go on if `stored` is not reproduced."""

    def __init__(
        self, spec: FeatureSpec, options: RuntimeOptions, stored: FeatureSet | None
    ) -> None:
        self.spec, self.options, self.stored = spec, options, stored

    @cached_property
    def runtime(self) -> Runtime | None:
        network = self.spec.network
        if network is None:
            return None
        weights = matching_weights(network, self.options.weights)
        return open_runtime(network, self.spec.size, weights, self.options)

    @cached_property
    def feature_set(self) -> FeatureSet:
        probe = self._start(probe_input(self.spec))()[0]
        runtime = self.runtime.description if self.runtime else "cpu, mahotas, fp32"
        if not np.isfinite(probe).all():
            raise FeaturebankError("These weights give features that are not numbers.")
        if self.stored is None:
            return FeatureSet(self.spec, self._names(), probe, (runtime,))
        if not self.stored.reproduced_by(probe, [runtime]):
            raise FeaturebankError(
                f"This machine ({runtime}) does not reproduce the stored features of a test image, "
                f"made with {'; '.join(self.stored.runtimes)}. Try --precision fp32 or the library "
                "versions used then, or extract again into a new bank."
            )
        return replace(self.stored, spec=self.spec, runtimes=(runtime,), seconds=0)

    def start(self, inputs: np.ndarray) -> Pending:
        assert self.feature_set  # the machine is checked before it computes any row
        return self._start(inputs)

    def _start(self, inputs: np.ndarray) -> Pending:
        return self.runtime.start(inputs) if self.runtime else lambda: inputs

    def _names(self) -> tuple[str, ...]:
        if self.spec.texture:
            names = list(texture_names(self.spec.texture))
        else:
            assert self.runtime and self.spec.network
            widths = self.runtime.widths
            blocks = ["logit" if self.spec.network.readout == "logits" else "final"]
            blocks += [
                f"stage{n + 1}_{s}" for n in range(len(widths) // 2) for s in ("mean", "std")
            ]
            names = [
                f"{b}_{i}" for b, width in zip(blocks, widths, strict=True) for i in range(width)
            ]
        return tuple(
            f"{view}_{name}" if view else name for view in self.spec.views for name in names
        )
