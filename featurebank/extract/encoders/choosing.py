"""From a backbone's name to its spec: which weights, which layers, and what input they expect."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from featurebank.errors import FeaturebankError, UsageError, log, optional_module
from featurebank.extract.encoders import weights as sources
from featurebank.extract.encoders.backbones import IMAGENET, Backbone, Layout, find_backbone
from featurebank.extract.encoders.configs import CONFIG, Config, plain_layout, read_config
from featurebank.options import ExtractOptions, PathLike, flag
from featurebank.spec import FROM_FILE, FROM_MODULE, FeatureSpec, Network

USUAL_SIZE = 224
_CLASSIFIERS = ("fc.", "classifier.", "head.", "heads.")


def choose_network(
    name: str, options: ExtractOptions, given: PathLike | None, old: FeatureSpec | None
) -> tuple[Network, int]:
    """With its input's side. A stored set's hold for as long as the weights are the same."""
    backbone, stored = find_backbone(name), old and old.network
    is_own = bool(given) or backbone.source in ("folder", "module")
    same = stored if stored and stored.backbone == backbone.stored_as(name) else None
    if old and same and not is_own and backbone.revision in ("main", same.revision):
        network, size, source = same, old.size, ""  # they are fetched only if a row is missing
    else:
        weights = sources.find_weights(name, given)
        digest = sources.digest_of(weights)
        if backbone.source in ("folder", "module"):
            sources.remember(digest, weights)
        if old and same and same.sha256 == digest:
            network, size, source = same, old.size, "the bank"
        else:
            network, size, source = _described(name, backbone, weights, digest, is_own)
    if not (network.layout or network.weights in (FROM_FILE, FROM_MODULE)):
        size = backbone.size  # another one has to be repeated

    mean, std = (_per_channel(options, each, network) for each in ("mean", "std"))
    network = replace(network, readout=options.readout, mean=mean, std=std)
    size = options.size or size
    if source and (is_own or network.layout):
        _tell(network, size, source, options)
    return network, size


def input_size(name: str) -> int:
    return find_backbone(name).size or choose_network(name, ExtractOptions(), None, None)[1]


def _described(
    name: str, backbone: Backbone, weights: sources.Weights, digest: str, is_own: bool
) -> tuple[Network, int, str]:
    """The network and its size, and where that size and its statistics were found."""
    if not isinstance(weights, Path):
        config, origin, state = _config_of(weights), FROM_MODULE, weights.state_dict()
        *_, last = "", *state
        if last.startswith(_CLASSIFIERS) and not (config or hasattr(weights, "base_model")):
            log.warning("%s ends in '%s', so its features are its classes' scores.", name, last)
    else:
        config = read_config(weights.parent) if is_own or backbone.source == "hub" else None
        origin, state = FROM_FILE if is_own else backbone.tag, None
    if config and (config.tag, config.statistics) == (backbone.tag, backbone.statistics):
        config = None  # a copy of the published files gives the same features as they do
    layout = _layout(name, backbone, config, weights) if isinstance(weights, Path) else {}

    if backbone.licence:
        size, statistics, source = backbone.size, backbone.statistics, "its card"
    else:
        size = (config and config.size) or backbone.size or USUAL_SIZE
        statistics = (config and config.statistics) or backbone.statistics
        source = "its config" if config and config.size and config.statistics else "a guess"
    channels = config.channels if config and layout else 3
    if is_own and not layout:
        from featurebank.extract.encoders.checkpoints import channels_of, read_state

        channels = channels_of(read_state(weights) if isinstance(weights, Path) else state or {})
    if channels not in (1, 3):
        raise FeaturebankError(f"{name} takes {channels} channels. A backbone needs one or three.")
    mean, std = (
        values if len(values) == channels else (round(sum(values) / len(values), 6),) * channels
        for values in statistics
    )
    revision = weights.parent.name if isinstance(weights, Path) and layout and not is_own else ""
    text = json.dumps(layout, sort_keys=True) if layout else ""
    network = Network(backbone.stored_as(name), "depths", origin, digest, mean, std, text, revision)
    return network, size, source


def _layout(name: str, backbone: Backbone, config: Config | None, file: Path) -> Layout:
    """Empty for a network that timm or torchvision builds by its name."""
    found = config.layout if config else {}
    if not backbone.size and not found:
        raise FeaturebankError(
            f"{file.parent} has no {CONFIG} in timm's or transformers' layout. Name the network "
            "with --backbone, and give its file with --weights."
        )
    # A config describes the file of the usual name. Another may hold the same network otherwise.
    if backbone.size and not backbone.layout and file.name not in sources.USUAL_NAMES:
        return {}
    card = backbone.layout
    layout = found or card
    if "model_args" in card and "model_args" in layout:
        layout = layout | {"model_args": card["model_args"] | layout["model_args"]}
    if "model_type" in layout:
        optional_module("transformers", "transformers")
    return plain_layout(json.dumps(layout))


def _config_of(module: Any) -> Config | None:
    if settings := getattr(module, "pretrained_cfg", None):  # timm's
        built = getattr(getattr(module, "patch_embed", None), "img_size", None)
        statistics = (
            tuple(settings.get("mean", IMAGENET[0])),
            tuple(settings.get("std", IMAGENET[1])),
        )
        return Config({}, (built or settings.get("input_size", [None]))[-1], statistics, 3)
    return None


def _per_channel(options: ExtractOptions, name: str, network: Network) -> tuple[float, ...]:
    usual = getattr(network, name)
    values, least = getattr(options, name), 0 if name == "std" else -2
    if not values:
        return usual
    if len(values) not in (1, len(usual)) or not all(least < value <= 2 for value in values):
        raise UsageError(
            f"{flag(name)} takes {'one number' if len(usual) == 1 else 'one number or three'}, for "
            f"pixels from 0 to 1, as in {flag(name)} {_listed(usual)}."
        )
    return values * (len(usual) // len(values))


def _tell(network: Network, size: int, source: str, options: ExtractOptions) -> None:
    grey = ", in one grey channel" * (len(network.mean) == 1)
    used = f"{network.backbone} takes {size} px{grey}, with mean {_listed(network.mean)} and "
    used += f"deviation {_listed(network.std)}"
    unstated = [flag(name) for name in ("size", "mean", "std") if not getattr(options, name)]
    if source == "a guess" and unstated:
        log.warning(
            "%s. No config says how these weights were trained: if it was otherwise, give %s.",
            *(used, ", ".join(unstated)),
        )
    elif (
        unstated and source == "its config" and not network.layout and network.weights == FROM_FILE
    ):
        log.warning("%s, from the config beside the file. Check that it is this network's.", used)
    else:
        log.info("%s%s.", used, f", from {source}" * (len(unstated) == 3))


def _listed(values: tuple[float, ...]) -> str:
    return ",".join(f"{value:g}" for value in values)
