"""The neural heads. They load torch to fit, and predict with NumPy alone."""

# In the order in which they are listed and compared.
# isort: off
from featurebank.classify.heads.neural.mlp import MLP
from featurebank.classify.heads.neural.dbn import DBN
from featurebank.classify.heads.neural.dssae import DSSAE
from featurebank.classify.heads.neural.cdae import CDAE

__all__ = ["CDAE", "DBN", "DSSAE", "MLP"]
