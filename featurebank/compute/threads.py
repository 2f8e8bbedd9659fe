"""How many threads a head or a selector may use."""

from threadpoolctl import threadpool_info


def allowed_threads() -> int:
    """The tightest OpenMP limit in force.

    Libraries have to be told: CatBoost and joblib do not use OpenMP, and a library that is
    imported after a limit was set may bring its own, unlimited copy.
    """
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
    return min((pool["num_threads"] for pool in pools), default=1)
