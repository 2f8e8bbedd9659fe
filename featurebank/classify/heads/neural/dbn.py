"""The deep belief network of Chandrasekaran and others (2024, doi:10.18280/ts.410204)."""

from functools import partial
from typing import TYPE_CHECKING

from featurebank.classify.heads.base import registered
from featurebank.classify.heads.neural.base import SigmoidHead
from featurebank.classify.heads.space import Integer, Real

if TYPE_CHECKING:
    from featurebank.classify.heads.neural.training import Layer, Trainer


@registered
class DBN(SigmoidHead):
    name = "dbn"
    summary = "Deep belief network: two restricted Boltzmann machines, then fine-tuning"
    space = {
        "width_1": Integer(8, 256, log=True),
        "width_2": Integer(8, 256, log=True),
        "pretrain_rate": Real(1e-3, 0.3, log=True),
        "rate": Real(1e-3, 3e-2, log=True),
    }

    width_1: int = 64
    width_2: int = 32
    pretrain_rate: float = 0.1
    rate: float = 5e-3
    pretrain_epochs: int = 10
    epochs: int = 20
    batch_size: int = 64

    def _train(self, trainer: "Trainer") -> list["Layer"]:
        from featurebank.classify.heads.neural.centring import CentredStack
        from featurebank.classify.heads.neural.rbm import pretrain

        schedule = self.pretrain_rate, self.pretrain_epochs
        first = pretrain(trainer, trainer.rows, self.width_1, *schedule)
        second = pretrain(trainer, first(trainer.rows).sigmoid(), self.width_2, *schedule)
        last = trainer.dense_layer(self.width_2, trainer.n_classes)
        stack = CentredStack([first, second, last], trainer.rows, min_spread=0.25)
        logits = partial(stack.output, stack.layers)
        trainer.classify(logits, stack.layers, self.rate, self.epochs, self.batch_size)
        return stack.plain(stack.layers)
