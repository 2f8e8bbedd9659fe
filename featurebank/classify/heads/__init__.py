"""The classifiers that a sweep compares. Heavy libraries load only when a head is used.

To add one, put a `@registered` subclass of Head in a file of this folder.
"""

import importlib
import pkgutil

from featurebank.classify.heads.base import HEADS, Head

# In the order in which they are listed and compared.
# isort: off
from featurebank.classify.heads.linear import Logistic, Ridge
from featurebank.classify.heads.svm import SVM
from featurebank.classify.heads.trees import GradientBoosting, RandomForest
from featurebank.classify.heads.boosters import CatBoost, LightGBM, XGBoost

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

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
