"""The deep stacked sparse autoencoder of Fakieh and others (Healthcare 10:1040, 2022)."""

from typing import TYPE_CHECKING, ClassVar

from featurebank.classify.heads.neural.base import SigmoidHead
from featurebank.classify.space import Integer, Real, Space

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.training import Layer, Trainer


class DSSAE(SigmoidHead):
    name = "dssae"
    summary = "Four stacked sparse autoencoders, trained by scaled conjugate gradient"
    space: ClassVar[Space] = {
        "width_1": Integer(64, 256, log=True),
        "width_2": Integer(32, 128, log=True),
        "width_3": Integer(16, 64, log=True),
        "width_4": Integer(8, 32, log=True),
        "sparsity": Real(0.02, 0.3),
        "sparsity_penalty": Real(0.01, 3, log=True),
        "weight_penalty": Real(1e-6, 1e-3, log=True),
    }

    def __init__(
        self,
        width_1: int = 128,
        width_2: int = 64,
        width_3: int = 32,
        width_4: int = 16,
        sparsity: float = 0.1,
        sparsity_penalty: float = 0.1,
        weight_penalty: float = 1e-4,
        pretrain_epochs: int = 20,
        epochs: int = 60,
        class_weight: str | None = "balanced",
        random_state: int | None = 0,
    ) -> None:
        self.width_1 = width_1
        self.width_2 = width_2
        self.width_3 = width_3
        self.width_4 = width_4
        self.sparsity = sparsity
        self.sparsity_penalty = sparsity_penalty
        self.weight_penalty = weight_penalty
        self.pretrain_epochs = pretrain_epochs
        self.epochs = epochs
        self.class_weight = class_weight
        self.random_state = random_state

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        from featurebank.classify.heads.neural.sparse_autoencoder import classify, pretrain

        encoders, codes = [], trainer.rows
        for width in (self.width_1, self.width_2, self.width_3, self.width_4):
            encoders.append(
                pretrain(
                    trainer,
                    codes,
                    width,
                    self.sparsity,
                    self.sparsity_penalty,
                    self.weight_penalty,
                    self.pretrain_epochs,
                )
            )
            codes = encoders[-1](codes).sigmoid()
        softmax = [trainer.dense_layer(self.width_4, trainer.n_classes)]
        softmax = classify(
            trainer, softmax, codes, self.weight_penalty, self.pretrain_epochs, False
        )
        return classify(trainer, encoders + softmax, trainer.rows, self.weight_penalty, self.epochs)
