"""What the config files of timm and transformers say of a network and its input."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featurebank.errors import FeaturebankError, first_line
from featurebank.extract.encoders.backbones import Layout, Statistics

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
PROCESSOR = "processor_config.json"  # of a model that takes text too
# Long, or naming the author's folders, or a way to have transformers fetch and run code.
_DROPPED = ("_", "id2label", "label2id", "architectures", "transformers_version", "quantization")


@dataclass(frozen=True)
class Config:
    layout: Layout
    size: int | None
    statistics: Statistics | None
    channels: int
    tag: str = ""  # timm's `architecture.weights`


def read_config(folder: Path) -> Config | None:
    """None if the folder has no config of a network. Training scripts leave other kinds."""
    try:
        config, steps = _read(folder / CONFIG), _read(folder / PREPROCESSOR)
        steps = steps or _read(folder / PROCESSOR).get("image_processor", {})
        if "architecture" in config and config.keys() & {"pretrained_cfg", "input_size"}:
            return _timm(config)
        return _transformers(config, steps) if "model_type" in config or steps else None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise FeaturebankError(
            f"Cannot understand the config in {folder} ({first_line(error)}). Fetch it again."
        ) from error


def plain_layout(text: str) -> Layout:
    """Only what builds a network from the library's own classes."""

    def kept(settings: dict[str, Any]) -> dict[str, Any]:
        # Other nested networks may be of any kind, and some kinds fetch kernels or files.
        nested = (own.get("model_type") for own in settings.values() if isinstance(own, dict))
        if (
            settings.get("auto_map")
            or isinstance(settings.get("backbone"), str)
            or str(settings.get("model_type")).startswith("timm")
            or any(
                kind and not str(kind).endswith(("vision_model", "text_model")) for kind in nested
            )
        ):
            raise FeaturebankError(
                "This network needs code or weights from beyond its config, and featurebank runs "
                "no code from a repository. If you trust it, load it in Python and pass "
                "backbone=module."
            )
        return {
            key: value
            for key, value in settings.items()
            if not key.startswith(_DROPPED) and not key.endswith("_implementation")
        }

    return json.loads(text, object_hook=kept)


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _timm(config: dict[str, Any]) -> Config:
    settings = config.get("pretrained_cfg", config)  # early files have no such section
    channels, _, size = settings.get("input_size") or (3, None, None)
    arguments = config.get("model_args") or {}
    return Config(
        {"architecture": config["architecture"], "model_args": arguments},
        size,
        (_numbers(settings["mean"]), _numbers(settings["std"])) if "mean" in settings else None,
        arguments.get("in_chans", channels),
        f"{config['architecture']}.{settings.get('tag')}",
    )


def _transformers(config: dict[str, Any], steps: dict[str, Any]) -> Config:
    vision = config.get("vision_config") or config
    size = steps.get("do_center_crop", True) and steps.get("crop_size")
    size = size or steps.get("size") or vision.get("image_size")
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or size["longest_edge"]
    statistics = None
    if not steps.get("do_normalize", True):
        steps = steps | {"image_mean": 0, "image_std": 1}
    if "image_mean" in steps:  # ours are for values from 0 to 1
        white = 255 * (steps.get("rescale_factor", 1 / 255) if steps.get("do_rescale", True) else 1)
        statistics = _numbers(steps["image_mean"], white), _numbers(steps["image_std"], white)
    size = size[0] if isinstance(size, list) else size
    return Config(
        config if "model_type" in config else {}, size, statistics, vision.get("num_channels", 3)
    )


def _numbers(values: float | list[float], unit: float = 1) -> tuple[float, ...]:
    return tuple(round(v / unit, 9) for v in (values if isinstance(values, list) else [values]))
