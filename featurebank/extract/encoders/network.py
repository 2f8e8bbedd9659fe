"""A backbone as a torch module, from uint8 images to the blocks of its read-out."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
import torch
import torchvision
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.feature_extraction import create_feature_extractor

from featurebank.errors import FeaturebankError, UsageError, first_line, some
from featurebank.extract.encoders.backbones import find_backbone
from featurebank.spec import Network

# The layers of torchvision's networks that end each stage, and then the one with the embedding.
TORCHVISION_LAYERS = {
    "squeezenet1_0": [f"features.{n}" for n in (1, 5, 10, 12, 12)],
    "squeezenet1_1": [f"features.{n}" for n in (1, 4, 7, 12, 12)],
    "shufflenet_v2_x1_0": ["conv1", "stage2", "stage3", "stage4", "conv5"],
    "vit_l_32": [*(f"encoder.layers.encoder_layer_{n}" for n in (5, 11, 17, 23)), "encoder.ln"],
}
CLASSIFIERS = ("classifier", "fc", "heads")  # what they call their last layer
MOST_PATCH_BYTES = 398_000  # a picture: 1 for each value, 8 for a channel's scale, 16 for a place


class Reader(nn.Module):
    """Gives the final embedding or the logits.

    With `depths`, each stage's mean and deviation per channel follow, and last the patches.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, network: Network) -> None:
        super().__init__()
        self.readout = network.readout
        self.layers = TORCHVISION_LAYERS.get(network.backbone)
        if self.layers and self.readout != "logits":
            model = create_feature_extractor(model, self.layers)
        self.model = model
        self.register_buffer("mean", 255 * torch.tensor(network.mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(network.std).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # Images arrive as (n, height, width, 3), so this view is already channels-last.
        x = (images.permute(0, 3, 1, 2).float() - self.mean) / self.std
        if self.readout == "logits":
            return (self.model(x).float(),)
        depths = self.readout == "depths"
        if self.layers:
            final, stages = _embed_torchvision(self.model, x, self.layers)
        else:
            final, stages = _embed_timm(self.model, x, depths)
        blocks = [final.float()]
        for stage in stages if depths else ():
            values = stage.float()
            mean = values.mean((2, 3), keepdim=True)
            blocks += [mean.flatten(1), (values - mean).square().mean((2, 3)).sqrt()]
        return (*blocks, _patches(stages)) if depths else tuple(blocks)


def _patches(stages: list[Tensor]) -> Tensor:
    """(n, side, side, channels), from the two stages before the last: they teach a head most."""
    middle = stages[-3:-1] or stages
    channels, finest = sum(int(stage.shape[1]) for stage in middle), int(middle[-1].shape[2])
    side = min(finest, math.isqrt((MOST_PATCH_BYTES - 8 * channels) // (channels + 16)))
    maps = [
        stage if stage.shape[2] == side else F.adaptive_avg_pool2d(stage, side) for stage in middle
    ]
    return torch.cat(maps, dim=1).permute(0, 2, 3, 1).float()


def _embed_timm(model: Any, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    if not depths:
        return model.forward_head(model.forward_features(x), pre_logits=True), []
    if len({stage["reduction"] for stage in model.feature_info}) == 1:  # a plain transformer
        depth = len(model.feature_info)
        blocks = sorted({max(0, depth * quarter // 4 - 1) for quarter in (1, 2, 3, 4)})
        last, stages = model.forward_intermediates(x, indices=blocks, norm=True)
    else:
        last, stages = model.forward_intermediates(x)
    return model.forward_head(last, pre_logits=True), stages


def _embed_torchvision(model: Any, x: Tensor, layers: list[str]) -> tuple[Tensor, list[Tensor]]:
    outputs = model(x)
    *stages, last = (outputs[layer] for layer in layers)
    if last.ndim == 4:
        return last.mean((2, 3)), stages
    # A transformer's first token is its embedding, and the others are patches.
    side = math.isqrt(int(last.shape[1]))
    shape = (-1, side, side, int(last.shape[2]))
    return last[:, 0], [
        model.encoder.ln(s)[:, 1:].reshape(shape).permute(0, 3, 1, 2) for s in stages
    ]


def bare_model(name: str, size: int) -> nn.Module:
    backbone = find_backbone(name)
    if backbone.library == "torchvision":
        return torchvision.models.get_model(name)
    config: Any = timm.get_pretrained_cfg(backbone.tag)
    if config.fixed_input_size and config.input_size[-1] != size:
        return timm.create_model(backbone.tag, img_size=size)
    return timm.create_model(backbone.tag)


def build_reader(network: Network, size: int, weights: Path) -> Reader:
    state = _read_state(weights)
    with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
        model = bare_model(network.backbone, size)
    has_stages = network.backbone in TORCHVISION_LAYERS or hasattr(model, "forward_intermediates")
    if network.readout == "depths" and not has_stages:
        raise FeaturebankError(f"timm shows no stages of {network.backbone}. Use --readout final.")
    _load(model, state, network, weights)
    reader = Reader(model, network).eval().requires_grad_(False)
    if size != find_backbone(network.backbone).size:
        _check_size(reader, network.backbone, size)
    return reader


def _check_size(reader: Reader, name: str, size: int) -> None:
    patch = getattr(getattr(reader.model, "patch_embed", None), "patch_size", (1,))[0]
    if size % patch:  # the network would drop the frame's right and lower edge
        raise UsageError(f"{name} needs a --size that is a multiple of {patch}, its patch's side.")
    try:
        reader(torch.zeros(1, size, size, 3))
    except (RuntimeError, AssertionError) as error:
        raise UsageError(
            f"{name} cannot take --size {size} ({first_line(error)}). Try another, or leave it out."
        ) from None


def _read_state(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            return safetensors.torch.load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
        # Training scripts wrap the weights, and DataParallel prefixes their names.
        state = state.get("state_dict", state.get("model", state))
        return {key.removeprefix("module."): value.detach() for key, value in state.items()}
    except Exception as error:  # a foreign file can fail in any way inside the unpickler
        raise FeaturebankError(
            f"{path} is neither a whole safetensors file nor a weights-only state dict. "
            "Save it with torch.save(model.state_dict(), FILE)."
        ) from error


def _load(model: nn.Module, state: dict[str, Tensor], network: Network, path: Path) -> None:
    """Load every weight that the read-out uses, or refuse: none may stay random."""
    classifier = getattr(model, "pretrained_cfg", {}).get("classifier") or CLASSIFIERS
    prefixes = (classifier,) if isinstance(classifier, str) else classifier
    unused = ("mask_token", *(f"{p}." for p in prefixes if network.readout != "logits"))

    def is_used(key: str) -> bool:
        return not key.startswith(unused) and "num_batches_tracked" not in key

    needed = {key: value for key, value in model.state_dict().items() if is_used(key)}
    # Swin's and BEiT's files hold index tables that timm now computes.
    computed = dict(model.named_buffers()).keys() - needed.keys()
    state = {key: value for key, value in state.items() if is_used(key) and key not in computed}

    if isinstance(model, VisionTransformer):
        with suppress(KeyError, RuntimeError, ValueError):  # a misfit is reported below
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"],
                new_size=model.patch_embed.grid_size,
                num_prefix_tokens=0 if model.no_embed_class else model.num_prefix_tokens,
            )

    reshaped = {key for key in needed if key in state and state[key].shape != needed[key].shape}
    misfits = {
        "lacks": needed.keys() - state.keys(),
        "has the unknown": state.keys() - needed.keys(),
        "has another shape for": reshaped,
    }
    faults = (f"{how} {some(sorted(keys), 2)}" for how, keys in misfits.items() if keys)
    if details := "; ".join(faults):
        summary = find_backbone(network.backbone).summary
        raise FeaturebankError(f"{path} does not fit {network.backbone} ({summary}): it {details}.")
    model.load_state_dict(state, strict=False)
