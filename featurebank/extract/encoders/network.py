"""A backbone as a torch module, from uint8 images to the blocks of its read-out."""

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

from featurebank.errors import FeaturebankError, some
from featurebank.extract.encoders.backbones import BACKBONES, find_backbone
from featurebank.spec import Network


class Reader(nn.Module):
    """Gives the final embedding or the logits, then each stage's mean and deviation per channel."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: nn.Module, network: Network) -> None:
        super().__init__()
        self.model = model
        self.readout = network.readout
        self.register_buffer("mean", 255 * torch.tensor(network.mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(network.std).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # Images arrive as (n, height, width, 3), so this view is already channels-last.
        x = (images.permute(0, 3, 1, 2).float() - self.mean) / self.std
        if self.readout == "logits":
            return (self.model(x).float(),)
        final, stages = _embed(self.model, x, self.readout == "depths")
        blocks = [final.float()]
        for stage in stages:
            values = stage.float()
            mean = values.mean((2, 3), keepdim=True)
            blocks += [mean.flatten(1), (values - mean).square().mean((2, 3)).sqrt()]
        return tuple(blocks)


def _embed(model: nn.Module, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    embed = TORCHVISION_EMBEDDERS.get(type(model))
    if embed is None:
        return _embed_timm(model, x, depths)
    final, stages = embed(model, x)
    return final, stages if depths else []


def _four_blocks(depth: int) -> list[int]:
    return sorted({max(0, depth * quarter // 4 - 1) for quarter in (1, 2, 3, 4)})


def _embed_timm(model: Any, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    if not depths:
        return model.forward_head(model.forward_features(x), pre_logits=True), []
    if len({stage["reduction"] for stage in model.feature_info}) == 1:  # a plain transformer
        blocks = _four_blocks(len(model.feature_info))
        last, stages = model.forward_intermediates(x, indices=blocks, norm=True)
    else:
        last, stages = model.forward_intermediates(x)
    return model.forward_head(last, pre_logits=True), stages


def _embed_squeezenet(model: Any, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    stages = []
    for layer in model.features:
        if isinstance(layer, nn.MaxPool2d):
            stages.append(x)
        x = layer(x)
    return x.mean((2, 3)), [*stages, x]


def _embed_shufflenet(model: Any, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    stages = [model.conv1(x)]
    x = model.maxpool(stages[0])
    for stage in (model.stage2, model.stage3, model.stage4):
        x = stage(x)
        stages.append(x)
    return model.conv5(x).mean((2, 3)), stages


def _embed_vit(model: Any, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    encoder = model.encoder
    patches = model.conv_proj(x).flatten(2).transpose(1, 2)
    x = torch.cat([model.class_token.expand(len(x), -1, -1), patches], 1) + encoder.pos_embedding
    stages = []
    for number, layer in enumerate(encoder.layers):
        x = layer(x)
        if number in _four_blocks(len(encoder.layers)):
            stages.append(encoder.ln(x)[:, 1:].transpose(1, 2).unsqueeze(3))
    return encoder.ln(x)[:, 0], stages


TORCHVISION_EMBEDDERS = {
    torchvision.models.SqueezeNet: _embed_squeezenet,
    torchvision.models.ShuffleNetV2: _embed_shufflenet,
    torchvision.models.VisionTransformer: _embed_vit,
}


def bare_model(name: str, size: int) -> nn.Module:
    backbone = find_backbone(name)
    if backbone.library == "torchvision":
        return torchvision.models.get_model(name)
    config: Any = timm.get_pretrained_cfg(backbone.tag)
    if config.fixed_input_size and config.input_size[-1] != size:
        return timm.create_model(backbone.tag, img_size=size)
    return timm.create_model(backbone.tag)


def _empty_model(name: str, size: int) -> nn.Module:
    """Skips drawing random weights, which takes seconds, where a file will supply every value."""
    if name in BACKBONES:  # others may compute buffers of their own as they are built
        with torch.device("meta"):
            return bare_model(name, size).to_empty(device="cpu")
    with torch.random.fork_rng(devices=[]):
        return bare_model(name, size)


def build_reader(network: Network, size: int, weights: Path) -> Reader:
    state = _read_state(weights)
    model = _empty_model(network.backbone, size)
    if network.readout == "depths" and not (
        type(model) in TORCHVISION_EMBEDDERS or hasattr(model, "forward_intermediates")
    ):
        raise FeaturebankError(f"timm shows no stages of {network.backbone}. Use --readout final.")
    _load(model, state, network, weights)
    return Reader(model, network).eval().requires_grad_(False)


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
    needed = {k: v for k, v in model.state_dict().items() if "num_batches_tracked" not in k}
    classifier = getattr(model, "pretrained_cfg", {}).get("classifier") or (
        "classifier",
        "fc",
        "heads",
    )
    prefixes = (classifier,) if isinstance(classifier, str) else classifier
    unused = ("mask_token", *(f"{p}." for p in prefixes if network.readout != "logits"))
    needed = {k: v for k, v in needed.items() if not k.startswith(unused)}
    # Swin's and BEiT's files hold index tables that timm now computes.
    computed = dict(model.named_buffers()).keys() - needed.keys()
    state = {
        k: v
        for k, v in state.items()
        if not k.startswith(unused) and "num_batches_tracked" not in k and k not in computed
    }

    if isinstance(model, VisionTransformer):
        with suppress(KeyError, RuntimeError, ValueError):  # a misfit is reported below
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"],
                new_size=model.patch_embed.grid_size,
                num_prefix_tokens=0 if model.no_embed_class else model.num_prefix_tokens,
            )

    misfits = {
        "lacks": needed.keys() - state.keys(),
        "has the unknown": state.keys() - needed.keys(),
        "has another shape for": {
            k for k in needed if k in state and state[k].shape != needed[k].shape
        },
    }
    if any(misfits.values()):
        details = "; ".join(
            f"{how} {some(sorted(keys), 2)}" for how, keys in misfits.items() if keys
        )
        summary = find_backbone(network.backbone).summary
        raise FeaturebankError(f"{path} does not fit {network.backbone} ({summary}): it {details}.")
    model.load_state_dict(state, strict=False)
