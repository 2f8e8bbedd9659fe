"""Steps that are fitted on training rows before a head: selection and balancing."""

from featurebank.select.base import Selector
from featurebank.select.elasticnet import ElasticNetSelector
from featurebank.select.oversample import Smote
from featurebank.select.pca import PCASelector
from featurebank.select.rfe import RFESelector

SELECTORS: dict[str, type[Selector]] = {
    selector.name: selector for selector in (ElasticNetSelector, PCASelector, RFESelector)
}

__all__ = ["SELECTORS", "ElasticNetSelector", "PCASelector", "RFESelector", "Selector", "Smote"]
