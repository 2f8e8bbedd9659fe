"""Principal components, from the smaller of the two Gram matrices: quicker than a full SVD."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.base import TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted, validate_data

from featurebank.errors import FeaturebankError
from featurebank.select.base import Selector

VARIANCE_KEPT = 0.95


class PCASelector(TransformerMixin, Selector):
    """Projects onto `keep` components, or as many as hold 95% of the variance."""

    name = "pca"
    summary = "principal component analysis"

    def fit(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        rows = validate_data(self, X, dtype=np.float32, ensure_min_samples=2)
        self.mean_ = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = rows - self.mean_
        wide = len(rows) < rows.shape[1]
        variances, axes = eigh(centred @ centred.T if wide else centred.T @ centred, driver="evd")
        variances, axes = variances[::-1], axes[:, ::-1]
        rank = np.count_nonzero(variances > 1e-6 * variances[0])  # the rest is rounding error
        if rank == 0:
            raise FeaturebankError("PCA needs features that vary, but all rows are the same.")
        shares = np.cumsum(variances[:rank]) / variances[:rank].sum()
        count = self._keep_within(int(rank)) or np.searchsorted(shares, VARIANCE_KEPT) + 1
        leading = np.ascontiguousarray(axes[:, :count].T)
        components = normalize(leading @ centred) if wide else leading
        self.components_ = svd_flip(None, components, u_based_decision=False)[1]
        return self

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {"components": self.components_}

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        rows = validate_data(self, X, dtype=np.float32, reset=False)
        return (rows - self.mean_) @ self.components_.T

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
