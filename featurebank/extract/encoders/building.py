"""From a network's spec and weights to a frozen torch module, by its library's own classes."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import nn

from featurebank.errors import FeaturebankError, UsageError, first_line, optional_module
from featurebank.extract.encoders import checkpoints
from featurebank.extract.encoders.backbones import Layout, find_backbone
from featurebank.extract.encoders.configs import plain_layout
from featurebank.extract.encoders.network import Reader, library_of, patch_side
from featurebank.extract.encoders.weights import Weights
from featurebank.spec import Network


def bare_model(name: str, size: int) -> nn.Module:
    backbone = find_backbone(name)
    if backbone.source == "torchvision":
        return torchvision.models.get_model(name)
    config: Any = timm.get_pretrained_cfg(backbone.tag)
    if config.fixed_input_size and config.input_size[-1] != size:
        return timm.create_model(backbone.tag, img_size=size)
    return timm.create_model(backbone.tag)


def build_reader(network: Network, size: int, weights: Weights) -> Reader:
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
        if isinstance(weights, Path):
            model = _from_file(network, size, weights)
        else:
            model = _copy_of(weights, network.backbone)
        is_staged = library_of(model) != "timm" or hasattr(model, "forward_intermediates")
        if network.readout == "depths" and not is_staged:
            raise UsageError(f"timm shows no stages of {network.backbone}. Use --readout final.")
        reader = Reader(model, network).eval()
        for parameter in reader.parameters():  # a scripted module has no `requires_grad_`
            parameter.requires_grad = False
        if network.layout or size != find_backbone(network.backbone).size:
            _check_runs(reader, network.backbone, size)
    return reader


@torch.no_grad()
def _copy_of(module: nn.Module, name: str) -> nn.Module:
    """The user's own stays as it is."""
    try:
        return copy.deepcopy(module).cpu().float()
    except Exception as error:  # hooks and foreign attributes fail in their own ways
        raise UsageError(
            f"{name} cannot be copied ({first_line(error)}). Remove its hooks and weight norms."
        ) from error


def _from_file(network: Network, size: int, path: Path) -> nn.Module:
    state, layout = checkpoints.read_state(path), plain_layout(network.layout or "{}")
    try:
        if "model_type" in layout:
            return _transformers_model(layout, state, network, path)
        model = _timm_model(layout, size) if layout else bare_model(network.backbone, size)
    except FeaturebankError:
        raise
    except Exception as error:  # a constructor can fail in any way on foreign arguments
        raise FeaturebankError(
            f"Cannot build {network.backbone} at {size} px from its config ({first_line(error)}). "
            "Try a newer timm or transformers, or build it in Python and pass backbone=module."
        ) from error
    if len(network.mean) == 1:
        first = next(layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
        first.in_channels, first.weight = 1, nn.Parameter(first.weight[:, :1])
    checkpoints.load(model, state, network, path)
    return model


def _timm_model(layout: Layout, size: int) -> nn.Module:
    name, arguments = layout["architecture"], dict(layout["model_args"])
    if not timm.is_model(name):
        raise ValueError(f"timm has no {name}")
    if "img_size" in arguments or getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        arguments["img_size"] = size
    if "mlp_layer" in arguments:
        arguments["mlp_layer"] = {"SwiGLUPacked": timm.layers.SwiGLUPacked}[arguments["mlp_layer"]]
    # Unlike `create_model`, this takes no argument that loads a file.
    return timm.models.model_entrypoint(name)(pretrained=False, **arguments)


def _transformers_model(
    layout: Layout, state: checkpoints.State, network: Network, path: Path
) -> nn.Module:
    transformers = optional_module("transformers", "transformers")
    config = transformers.AutoConfig.for_model(**layout)
    kind = transformers.MODEL_MAPPING[type(config)]
    if "pixel_values" not in inspect.signature(kind.forward).parameters:
        raise ValueError(f"a {config.model_type} takes no images")
    with torch.device("meta"):
        empty = transformers.AutoModel.from_config(config, trust_remote_code=False)
    with _quiet(transformers.logging):
        model, loaded = kind.from_pretrained(
            None,
            config=config,
            state_dict=checkpoints.own_part(state, empty, path),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    lacking = [k for k in loaded["missing_keys"] if "pooler.dense" not in k and "mask_" not in k]
    layers = tuple(f"{name}." for name, _ in model.named_children())  # a classifier is none of them
    unknown = [key for key in loaded["unexpected_keys"] if key.startswith(layers)]
    reshaped = [key for key, *_ in loaded["mismatched_keys"]]
    checkpoints.check_fit(network, path, lacking, unknown, reshaped)
    return model


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    """Its report of unused and missing weights would alarm, where `check_fit` decides."""
    with ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        yield


def _check_runs(reader: Reader, name: str, size: int) -> None:
    if size % (patch := patch_side(reader.model)):  # it would drop the right and lower edge
        raise UsageError(f"{name} needs a --size that is a multiple of {patch}, its patch's side.")
    images = torch.randint(256, (2, size, size, 3))
    try:
        together, alone = reader(images)[0], reader(images[:1])[0]
    except Exception as error:  # a user's module can raise anything
        raise UsageError(
            f"{name} cannot take --size {size} in {len(reader.mean[0])} channels "
            f"({first_line(error)}). It should turn a batch of such images into features."
        ) from error
    margin = 1e-3 * float(alone.abs().max())
    if len(together) != 2 or not torch.allclose(together[:1], alone, atol=margin, equal_nan=True):
        raise UsageError(
            f"{name} gives an image other features by chance, or by the images beside it. A "
            "backbone must give the same ones every time."
        )
