"""XGBoost, LightGBM and CatBoost, set up for wide, short tables and kept in their own formats."""

from tempfile import TemporaryDirectory

import numpy as np

from featurebank.classify.heads.base import State, registered
from featurebank.classify.heads.classical import BoostedHead
from featurebank.compute.devices import allowed_threads

BINS = 32


def column_share(width: int) -> float:
    """The share of the columns that a tree sees: all of 9, a fifth of 384, 7% of 3,456."""
    return min(1.0, 4 / width**0.5)


@registered
class XGBoost(BoostedHead):
    name = "xgboost"
    summary = "XGBoost's boosted trees"
    openmp = "booster"
    lift = 1.0

    def _boost(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> State:
        import xgboost

        threads = allowed_threads()
        settings = {
            "objective": {0: "reg:squarederror", 2: "binary:logistic"}.get(
                classes, "multi:softprob"
            ),
            "num_class": classes if classes > 2 else 1,
            "learning_rate": self.rate,
            "max_depth": self.depth,
            "max_bin": BINS,
            "colsample_bytree": column_share(X.shape[1]),
            "seed": self.random_state,
            "nthread": threads,
            "verbosity": 0,
        }
        table = xgboost.QuantileDMatrix(X, y, weight=weights, max_bin=BINS, nthread=threads)
        booster = xgboost.train(settings, table, self.trees)
        return {"booster": np.frombuffer(booster.save_raw("ubj"), dtype=np.uint8)}

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        import xgboost

        native = bytearray(state["booster"].tobytes())
        booster = xgboost.Booster({"nthread": allowed_threads()}, model_file=native)
        return booster.inplace_predict(X, predict_type="margin")


@registered
class LightGBM(BoostedHead):
    name = "lightgbm"
    summary = "LightGBM's boosted trees"
    openmp = "booster"
    lift = 1.0

    def _boost(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> State:
        import lightgbm

        settings = {
            "objective": {0: "regression", 2: "binary"}.get(classes, "multiclass"),
            "num_class": classes if classes > 2 else 1,
            "learning_rate": self.rate,
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "max_bin": BINS,
            "feature_fraction": column_share(X.shape[1]),
            # The usual 20 rows in a leaf would leave a small table without a single split.
            "min_data_in_leaf": int(np.clip(len(X) // (5 * max(classes, 2)), 1, 20)),
            "lambda_l2": 1,
            "min_data_in_bin": 1,
            "bin_construct_sample_cnt": 10_000,  # these rows are copied as float64
            "force_col_wise": True,
            "deterministic": True,
            "seed": self.random_state,
            "num_threads": allowed_threads(),
            "verbosity": -1,
        }
        booster = lightgbm.train(settings, lightgbm.Dataset(X, y, weight=weights), self.trees)
        return {"booster": np.frombuffer(booster.model_to_string().encode(), dtype=np.uint8)}

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        import lightgbm

        booster = lightgbm.Booster(model_str=state["booster"].tobytes().decode())
        return np.asarray(booster.predict(X, raw_score=True, num_threads=allowed_threads()))


@registered
class CatBoost(BoostedHead):
    name = "catboost"
    summary = "CatBoost's boosted symmetric trees"
    lift = 0.75

    def _boost(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, classes: int) -> State:
        import catboost

        model = (catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor)(
            iterations=self.trees,
            learning_rate=self.rate,
            depth=self.depth,
            border_count=BINS,
            rsm=column_share(X.shape[1]),
            random_seed=self.random_state,
            thread_count=allowed_threads(),
            allow_writing_files=False,
            logging_level="Silent",
        ).fit(X, y, sample_weight=weights)
        metadata = model.get_metadata()
        for key in list(metadata):  # build paths, a time stamp and a random id
            del metadata[key]
        with TemporaryDirectory() as folder:  # it can only write to a file
            model.save_model(file := f"{folder}/booster")
            return {"booster": np.fromfile(file, dtype=np.uint8)}

    def _scores(self, state: State, X: np.ndarray) -> np.ndarray:
        import catboost

        model = catboost.CatBoost().load_model(blob=state["booster"].tobytes())
        threads = allowed_threads()
        rows = catboost.Pool(X, thread_count=threads)
        return model.predict(rows, "RawFormulaVal", thread_count=threads)
