"""Ask/tell optimisers over the box [-1, 1]. They know nothing of classifiers."""

from featurebank.tune.optimizers import swarms
from featurebank.tune.optimizers.base import Optimizer, RandomSearch
from featurebank.tune.optimizers.falcon import Falcon
from featurebank.tune.optimizers.snow_leopard import FractionalSnowLeopard, SnowLeopard
from featurebank.tune.optimizers.tpe import TreeParzen
from featurebank.tune.optimizers.transit_search import TransitSearch
from featurebank.tune.optimizers.water_wave import WaterWave
from featurebank.tune.optimizers.wind_driven import WindDriven

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "snow-leopard": SnowLeopard,
    "fractional-snow-leopard": FractionalSnowLeopard,
    "wind-driven": WindDriven,
    "falcon": Falcon,
    "transit-search": TransitSearch,
    "firefly": swarms.Firefly,
    "bat": swarms.Bat,
    "water-wave": WaterWave,
    "whale": swarms.Whale,
    "salp-swarm": swarms.SalpSwarm,
    "grasshopper": swarms.Grasshopper,
    "grey-wolf": swarms.GreyWolf,
    "random": RandomSearch,
    "tpe": TreeParzen,
}

DEFAULT_OPTIMIZER = "grey-wolf"
