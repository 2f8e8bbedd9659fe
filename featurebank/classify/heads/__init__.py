"""The classifiers that a sweep compares. Heavy libraries load only when a head is used.

To add one, put a `@registered` subclass of Head in a file of this folder.
"""

import importlib
import pkgutil
from collections import ChainMap

# In the order in which they are listed and compared.
# isort: off
from featurebank.classify.heads.base import HEADS as HEADS, Head as Head
from featurebank.classify.heads.linear import Logistic as Logistic, Ridge as Ridge
from featurebank.classify.heads.svm import SVM as SVM
from featurebank.classify.heads.trees import GradientBoosting as GradientBoosting
from featurebank.classify.heads.trees import RandomForest as RandomForest
from featurebank.classify.heads.boosters import CatBoost as CatBoost
from featurebank.classify.heads.boosters import LightGBM as LightGBM, XGBoost as XGBoost
from featurebank.classify.heads.ensemble import Ensemble

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

# All that --heads takes.
NAMED: ChainMap[str, type[Head]] = ChainMap({Ensemble.name: Ensemble}, HEADS)
DEFAULT_HEADS = ("logistic", "ridge", "svm")
