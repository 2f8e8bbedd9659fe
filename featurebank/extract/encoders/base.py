"""One feature set's spec, brought to life on this machine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from featurebank.bank.layout import FeatureSet, PartKind
from featurebank.data.sample import Frame
from featurebank.errors import FeaturebankError
from featurebank.extract.inputs import probe_frame
from featurebank.extract.runtimes import Pending, Runtime
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec


@dataclass
class Encoder(ABC):
    """Decoding workers make one only to `prepare`, so nothing heavy loads before `runtime`."""

    spec: FeatureSpec
    options: RuntimeOptions
    stored: FeatureSet | None  # rows that this machine must be able to reproduce
    parts: PartKind = field(init=False)  # those that it gives; at first, the stored set's
    alone: bool = field(init=False, default=False)  # images come one at a time, and get every core

    def __post_init__(self) -> None:
        self.parts = self.stored.parts if self.stored else ""

    @abstractmethod
    def prepare(self, frame: Frame, seed: int, whole: bool = False) -> list[np.ndarray]:
        """The runtime's input for the frame, and then for each of its augmentations.

        With `whole`, the runtime can resize it.
        """

    @cached_property
    @abstractmethod
    def runtime(self) -> Runtime: ...

    @abstractmethod
    def names(self) -> list[str]:
        """Of one view's features. The runtime has run by the time that this is asked."""

    @cached_property
    def input_key(self) -> FeatureSpec:
        """Encoders with equal keys prepare equal inputs, which are then made and sent once."""
        return replace(self.spec, network=None)  # networks of one size see the same images

    def check_files(self) -> None:  # noqa: B027
        """Fail before the long work if the runtime will lack a file."""

    @property
    def feature_set(self) -> FeatureSet:
        return replace(self._checked, parts=self.parts)

    @property
    def view_width(self) -> int:
        return len(self._checked.probe)

    @cached_property
    def _checked(self) -> FeatureSet:
        probe = self.runtime.start(self.prepare(probe_frame(), seed=0)[:1])().rows[0]
        runtime = self.runtime.description
        if not np.isfinite(probe).all():
            raise FeaturebankError("These weights give features that are not numbers.")
        if self.stored is None:
            prefixes = [view and f"{view}_" for view in self.spec.views]
            names = tuple(prefix + name for prefix in prefixes for name in self.names())
            return FeatureSet(self.spec, names, probe, (runtime,))
        is_same = self.stored.reproduced_by(probe, [runtime])
        if not is_same and self.spec.is_from_module:
            raise FeaturebankError(
                "This module has the stored weights, but gives other features for a test image, so "
                "its code has changed. Go back to that code, or extract with another name=."
            )
        if not is_same:
            raise FeaturebankError(
                f"This machine ({runtime}) does not reproduce the stored features of a test image, "
                f"made with {'; '.join(self.stored.runtimes)}. Try --precision fp32 or the library "
                "versions used then, or extract again into a new bank."
            )
        return replace(self.stored, spec=self.spec, runtimes=(runtime,), seconds=0)

    def start(self, inputs: Sequence[np.ndarray]) -> Pending:
        """Begin on prepared inputs. Calling the result waits for them."""
        assert self._checked  # before this machine computes any row
        return self.runtime.start(inputs, self.parts == "patches")
