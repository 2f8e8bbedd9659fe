"""Ask/tell optimisers over the box [-1, 1]. They know nothing of classifiers."""

from featurebank.tune.optimizers.base import Optimizer
from featurebank.tune.optimizers.bat import Bat
from featurebank.tune.optimizers.falcon import Falcon
from featurebank.tune.optimizers.firefly import Firefly
from featurebank.tune.optimizers.grasshopper import Grasshopper
from featurebank.tune.optimizers.grey_wolf import GreyWolf
from featurebank.tune.optimizers.random_search import RandomSearch
from featurebank.tune.optimizers.salp_swarm import SalpSwarm
from featurebank.tune.optimizers.snow_leopard import FractionalSnowLeopard, SnowLeopard
from featurebank.tune.optimizers.tpe import TreeParzen
from featurebank.tune.optimizers.transit_search import TransitSearch
from featurebank.tune.optimizers.water_wave import WaterWave
from featurebank.tune.optimizers.whale import Whale
from featurebank.tune.optimizers.wind_driven import WindDriven

OPTIMIZERS: dict[str, type[Optimizer]] = {
    "snow-leopard": SnowLeopard,
    "fractional-snow-leopard": FractionalSnowLeopard,
    "wind-driven": WindDriven,
    "falcon": Falcon,
    "transit-search": TransitSearch,
    "firefly": Firefly,
    "bat": Bat,
    "water-wave": WaterWave,
    "whale": Whale,
    "salp-swarm": SalpSwarm,
    "grasshopper": Grasshopper,
    "grey-wolf": GreyWolf,
    "random": RandomSearch,
    "tpe": TreeParzen,
}

DEFAULT_OPTIMIZER = "grey-wolf"
