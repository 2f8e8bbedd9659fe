"""The classifiers that a sweep compares, by name. Heavy libraries load only when a head is used."""

from featurebank.classify.heads.base import Head
from featurebank.classify.heads.boosters import CatBoost, LightGBM, XGBoost
from featurebank.classify.heads.linear import Logistic, Ridge
from featurebank.classify.heads.neural import NEURAL_HEADS
from featurebank.classify.heads.svm import SVM
from featurebank.classify.heads.trees import GradientBoosting, RandomForest

_CLASSICAL = (Logistic, Ridge, SVM, RandomForest, GradientBoosting, XGBoost, LightGBM, CatBoost)

HEADS: dict[str, type[Head]] = {head.name: head for head in (*_CLASSICAL, *NEURAL_HEADS)}
DEFAULT_HEADS = ("logistic", "ridge", "svm")

__all__ = [
    "DEFAULT_HEADS",
    "HEADS",
    "SVM",
    "CatBoost",
    "GradientBoosting",
    "Head",
    "LightGBM",
    "Logistic",
    "RandomForest",
    "Ridge",
    "XGBoost",
]
