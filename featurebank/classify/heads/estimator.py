"""A user's scikit-learn estimator or pipeline as a head."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle
import numpy as np
from sklearn.base import clone, is_regressor

from featurebank.classify.heads.base import State
from featurebank.classify.heads.classical import ClassicalHead, per_class
from featurebank.errors import FeaturebankError, UsageError, first_line
from featurebank.targets.lesson import KINDS

KIND = "estimator"  # in a model file
FITTED = "fitted"  # ends the names in its state that hold an estimator, or skops' form of one
FLOOR = 0.01  # a vote of none is no proof, and its logarithm would swamp the calibration


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(ClassicalHead):
    """It is fitted as it is, with no weights, and a classifier's decision stays its own."""

    summary = "a scikit-learn estimator that the user supplied"
    at_once, lift = "one", 0

    name: str = KIND  # type: ignore[misc]
    described: str = ""
    estimator: Any = None  # a saved head has only its fitted state
    digest: str = ""  # of its settings and code, which its repr cuts short

    @classmethod
    def of(cls, name: str, estimator: Any, seed: int) -> "Estimator":
        try:
            own = clone(estimator)
            is_regressor(own)
            unseeded = [
                k for k, v in own.get_params().items() if k.endswith("random_state") and v is None
            ]
            own.set_params(**dict.fromkeys(unseeded, seed))
            digest = hashlib.sha256(cloudpickle.dumps(own)).hexdigest()
        except Exception as error:  # a user's class can fail in any way
            raise UsageError(
                f"{name} cannot be cloned and sent to a worker ({first_line(error)}). Derive it "
                "from scikit-learn's BaseEstimator."
            ) from error
        if any(
            type(part).__name__ == "FrozenEstimator" for part in (own, *own.get_params().values())
        ):
            raise UsageError(
                f"{name} is frozen, so it may have learnt from held-out samples. Pass it unfrozen."
            )
        described = " ".join(repr(own).split())
        return cls(name=name, described=described, estimator=own, digest=digest, class_weight=None)

    @property
    def targets(self) -> tuple[str, ...]:  # type: ignore[override]
        if is_regressor(self.estimator):
            return ("number", "grades")
        return tuple(kind for kind in KINDS if kind != "number")

    @property
    def stores_rows(self) -> bool:
        return True  # it may

    @property
    def settings(self) -> dict[str, Any]:
        return {"name": self.name, "described": self.described, "class_weight": None}

    @property
    def note(self) -> str:
        return self.described

    def _train(self, X: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> State:
        return {FITTED: clone(self.estimator).fit(X, codes)}

    def _train_columns(self, X: np.ndarray, y: np.ndarray, marks: bool) -> State:
        return self._train(X, y[:, 0].astype(int) if marks else y[:, 0], np.empty(0))

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        fitted: Any = state[FITTED]
        if is_regressor(fitted):
            return fitted.predict(X)
        decided, rows = np.ravel(fitted.predict(X)).astype(int), np.arange(len(X))
        logits = per_class(self._confidences(fitted, X, decided))
        # A tuned threshold or a tie can go against the scores. Such rows win by a hair, in order.
        top = logits.max(axis=1)
        won = top + 1e-4 * (1 + np.abs(top)) / (1 + top - logits[rows, decided])
        logits[rows, decided] = np.where(logits.argmax(axis=1) == decided, top, won)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def _confidences(self, fitted: Any, X: np.ndarray, decided: np.ndarray) -> np.ndarray:
        pairwise = "ovo" in map(str, fitted.get_params().values())
        if hasattr(fitted, "decision_function") and not pairwise:
            return fitted.decision_function(X)
        if hasattr(fitted, "predict_proba"):
            return np.log(fitted.predict_proba(X) + FLOOR)
        return 1.0 * (decided[:, None] == np.arange(max(2, len(self.classes_))))

    def plain_state(self) -> State:
        import skops.io

        state = dict(self.state_)
        for key in filter(lambda key: key.endswith(FITTED), state):
            try:
                state[key] = np.frombuffer(skops.io.dumps(state[key]), np.uint8)
            except Exception:  # it can still be compared. Restoring it shows the fault
                state[key] = np.empty(0, np.uint8)
        return state

    def restore(self, state: State, classes: np.ndarray, n_features: int) -> Self:
        """Whoever calls this has made sure that `doubted` lists nothing which they distrust."""
        import skops.io

        trusted, packed = doubted(state), _packed(state)
        try:
            loaded = {key: skops.io.loads(data, trusted) for key, data in packed.items()}
        except (ImportError, AttributeError) as error:
            raise FeaturebankError(
                f"This model needs its estimator's own code ({first_line(error)}). Install or "
                "define that first."
            ) from error
        return super().restore(state | loaded, classes, n_features)


def doubted(state: State) -> list[str]:
    """The types in a stored state that could run code or read memory as they load or predict."""
    if not (packed := _packed(state)):
        return []
    import skops.io

    return sorted({t for data in packed.values() for t in skops.io.get_untrusted_types(data=data)})


def _packed(state: State) -> dict[str, bytes]:
    arrays = {key: own for key, own in state.items() if isinstance(own, np.ndarray)}
    return {key: own.tobytes() for key, own in arrays.items() if key.endswith(FITTED)}
