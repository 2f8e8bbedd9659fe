"""The neural heads. They load torch to fit, and predict with NumPy alone."""

from featurebank.classify.heads.neural.cdae import CDAE
from featurebank.classify.heads.neural.dbn import DBN
from featurebank.classify.heads.neural.dssae import DSSAE
from featurebank.classify.heads.neural.mlp import MLP

NEURAL_HEADS = (MLP, DBN, DSSAE, CDAE)

__all__ = ["CDAE", "DBN", "DSSAE", "MLP", "NEURAL_HEADS"]
