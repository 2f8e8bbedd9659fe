import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

from featurebank.classify.heads import Ridge


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.6, 0.3, 0.1]])
def test_a_long_table_gives_scikit_learns_solution(shares):
    rng = np.random.default_rng(0)
    y = rng.choice(len(shares), 9000, p=shares)
    X = (rng.normal(size=(9000, 12)) + 0.3 * y[:, None] + 2).astype(np.float32)
    state = Ridge(penalty=5).fit(X, y).state_
    plain = RidgeClassifier(alpha=60, class_weight="balanced").fit(X.astype(float), y)
    np.testing.assert_allclose(state["weights"], np.atleast_2d(plain.coef_), atol=1e-5)
    np.testing.assert_allclose(state["intercept"], plain.intercept_, atol=1e-4)
