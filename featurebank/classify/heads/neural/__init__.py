"""The neural heads. They load torch to fit, and predict with NumPy alone."""

# In the order in which they are listed and compared.
# isort: off
from featurebank.classify.heads.neural.mlp import MLP as MLP
from featurebank.classify.heads.neural.dbn import DBN as DBN
from featurebank.classify.heads.neural.dssae import DSSAE as DSSAE
from featurebank.classify.heads.neural.cdae import CDAE as CDAE
from featurebank.classify.heads.neural.attention import Attention as Attention
