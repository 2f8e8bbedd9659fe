"""The deep stacked sparse autoencoder of Fakieh and others (Healthcare 10:1040, 2022)."""

from typing import TYPE_CHECKING

from featurebank.classify.heads.base import registered
from featurebank.classify.heads.neural.base import SigmoidHead
from featurebank.classify.heads.space import Integer, Real

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.training import Layer, Trainer


@registered
class DSSAE(SigmoidHead):
    name = "dssae"
    summary = "Four stacked sparse autoencoders, trained by scaled conjugate gradient"
    space = {
        "width_1": Integer(64, 256, log=True),
        "width_2": Integer(32, 128, log=True),
        "width_3": Integer(16, 64, log=True),
        "width_4": Integer(16, 64, log=True),
        "sparsity": Real(0.05, 0.4),
        "sparsity_penalty": Real(0.01, 3, log=True),
        "weight_penalty": Real(1e-6, 1e-3, log=True),
        "classifier_penalty": Real(0.5, 15, log=True),
    }

    width_1: int = 128
    width_2: int = 64
    width_3: int = 48
    width_4: int = 32
    sparsity: float = 0.3
    sparsity_penalty: float = 0.1
    weight_penalty: float = 1e-4
    classifier_penalty: float = 5.0
    pretrain_epochs: int = 15
    epochs: int = 40

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        from featurebank.classify.heads.neural.sparse_autoencoder import classify, pretrain, soften

        rho, cs, cw = self.sparsity, self.sparsity_penalty, self.weight_penalty
        encoders, codes = [], trainer.rows
        for width in (self.width_1, self.width_2, self.width_3, self.width_4):
            encoder = pretrain(trainer, codes, width, rho, cs, cw, self.pretrain_epochs)
            encoders.append(soften(encoder, codes))
            codes = encoders[-1](codes).sigmoid()
        penalty = self.classifier_penalty
        last = [trainer.dense_layer(self.width_4, trainer.n_classes)]
        last = classify(trainer, last, codes, penalty, self.pretrain_epochs, record=False)
        return classify(trainer, encoders + last, trainer.rows, penalty, self.epochs, record=True)
