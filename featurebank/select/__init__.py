"""Steps that are fitted on training rows before a head: selection and balancing."""

from featurebank.select.elasticnet import ElasticNetSelector
from featurebank.select.oversample import smote
from featurebank.select.pca import PCASelector
from featurebank.select.rfe import RFESelector

SELECTORS: dict[str, type] = {
    "elasticnet": ElasticNetSelector,
    "pca": PCASelector,
    "rfe": RFESelector,
}

__all__ = ["SELECTORS", "ElasticNetSelector", "PCASelector", "RFESelector", "smote"]
