"""Stage one as a step of a scikit-learn pipeline."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from featurebank.bank.layout import texts
from featurebank.data import Choices, Inventory, find_samples
from featurebank.data.listed import as_data, refuse_rows
from featurebank.errors import FeaturebankError
from featurebank.extract import plan
from featurebank.extract.encoders import encoder_for
from featurebank.extract.precision import for_new_set
from featurebank.extract.replay import replay, search_for
from featurebank.extract.survey import Survey
from featurebank.options import ExtractOptions, Passed
from featurebank.options.checking import checked, options_in, pick
from featurebank.spec import Reading
from featurebank.support.loaded import Loaded


@dataclass(eq=False, repr=False)
class ImageFeatures(TransformerMixin, BaseEstimator):
    """Turns images into a row of features each. The arguments are those of `extract_features`.

    `fit` learns only a window and a pooling, where the images need them. A file that cannot be
    read is an error, since the rows must match the labels.
    """

    backbone: Any = None
    texture: str | None = None
    readout: str = "depths"
    weights: Any = None
    size: int | None = None
    mean: Any = None
    std: Any = None
    preprocess: Any = None
    window: str = "auto"
    plane: str = "acquired"
    frames: int | None = None
    masks: bool = False
    tile_microns: float | None = None
    tiles: int | None = None
    pixel_microns: float | None = None
    pool: str = "auto"
    device: str = "auto"
    precision: str = "auto"
    jobs: int | None = None

    def fit(self, X: Any, y: Any = None) -> Self:
        options = self._options()
        found = self._found(X, plan.search_reading(plan.reading_of(options)))
        survey, specs = Survey(found.samples, options.jobs), plan.plan_specs(options, found, {})
        specs = {n: for_new_set(survey.settled(s), options, False) for n, s in specs.items()}
        encoders = {name: encoder_for(spec, options, None) for name, spec in specs.items()}
        self.sets_ = {name: encoder.feature_set for name, encoder in encoders.items()}
        self.loaded_ = Loaded()
        return self

    def transform(self, X: Any) -> np.ndarray:
        if not hasattr(self, "sets_"):
            raise FeaturebankError("Call `fit` before `transform`.")
        inventory = self._found(X, search_for(self.sets_))
        options = self._options()  # a module that was pickled with this is known by no hash yet
        modules = [each for each in options.backbone if isinstance(each, Passed)]
        options = replace(options, weights=(*options.weights, *modules))
        replayed = replay(self.sets_, inventory, options, lambda *_: None, self.loaded_)
        return np.hstack(list(replayed.features.values()))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        prefix = len(self.sets_) > 1
        return texts([f"{s}/" * prefix + n for s, held in self.sets_.items() for n in held.names])

    def _options(self) -> ExtractOptions:
        given = self.get_params(deep=False) | {"strict": True}
        return pick(ExtractOptions, checked(options_in(ExtractOptions), given))

    def _found(self, images: Any, reading: Reading) -> Inventory:
        refuse_rows(images, None, "Give this step the images themselves.")
        choices = Choices(pixel_microns=self.pixel_microns, ungrouped=True)
        return find_samples(as_data(images), choices, reading, needs_labels=False)
