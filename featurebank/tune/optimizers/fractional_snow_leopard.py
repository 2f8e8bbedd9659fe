"""Fractional-order snow leopard optimisation (Wang and Yan, Scientific Reports 14:9843, 2024).

The weights follow the paper's final expansion; its general formula loses a minus sign.
"""

from featurebank.tune.optimizers.snow_leopard import SnowLeopard

ORDER = 0.9  # the paper gives none


def fractional_weights(s: float) -> tuple[float, ...]:
    """The first four terms of a derivative of order s. Their sum, under 1, pulls to the centre."""
    return s, s * (1 - s) / 2, s * (1 - s) * (2 - s) / 6, s * (1 - s) * (2 - s) * (3 - s) / 24


class FractionalSnowLeopard(SnowLeopard):
    summary = "Snow leopards that remember their last three positions"
    populations = (4, 7)
    memory = fractional_weights(ORDER)
