"""A backbone as a torch module, from uint8 images to the blocks of its read-out."""

import inspect
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models.feature_extraction import create_feature_extractor

from featurebank.spec import Network

# The layers of torchvision's networks that end each stage, and then the one with the embedding.
TORCHVISION_LAYERS = {
    "squeezenet1_0": [f"features.{n}" for n in (1, 5, 10, 12, 12)],
    "squeezenet1_1": [f"features.{n}" for n in (1, 4, 7, 12, 12)],
    "shufflenet_v2_x1_0": ["conv1", "stage2", "stage3", "stage4", "conv5"],
    "vit_l_32": [*(f"encoder.layers.encoder_layer_{n}" for n in (5, 11, 17, 23)), "encoder.ln"],
}
LUMA = (0.299, 0.587, 0.114)
MOST_PATCH_BYTES = 398_000  # a picture: 1 for each value, 8 for a channel's scale, 16 for a place


class Reader(nn.Module):
    """Gives the final embedding or the logits.

    With `depths`, each stage's mean and deviation per channel follow, and last the patches.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any, network: Network) -> None:
        super().__init__()
        self.readout = network.readout
        self.layers = None if network.layout else TORCHVISION_LAYERS.get(network.backbone)
        self.embed = {"timm": _embed_timm, "transformers": _embed_transformers}.get(
            library_of(model), _embed_plain
        )
        if self.embed is _embed_transformers:  # without a classifier, a text tower or masking
            base = getattr(model.base_model, "vision_model", model.base_model)
            # DINOv3 calls its blocks the base.
            model = base if "pixel_values" in inspect.signature(base.forward).parameters else model
            model.config.mask_ratio = 0.0
        if self.layers and self.readout != "logits":
            model = create_feature_extractor(model, self.layers)
        self.model = model
        # A user's module may call `view`, which fails on channels-last inputs or weights.
        self.is_users = self.embed is _embed_plain and not self.layers
        self.register_buffer("mean", 255 * torch.tensor(network.mean).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(network.std).view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # Images arrive as (n, height, width, 3), so this view is already channels-last.
        x = images.permute(0, 3, 1, 2).float()
        if self.mean.shape[1] == 1:
            x = LUMA[0] * x[:, :1] + LUMA[1] * x[:, 1:2] + LUMA[2] * x[:, 2:]
        x = (x - self.mean) / self.std
        if self.is_users:
            x = x.contiguous()
        if self.readout == "logits":
            return (self.model(x).float(),)
        depths = self.readout == "depths"
        if self.layers:
            final, stages = _embed_torchvision(self.model, x, self.layers)
        else:
            final, stages = self.embed(self.model, x, depths)
        blocks = [final.float()]
        for stage in stages if depths else ():
            values = stage.float()
            mean = values.mean((2, 3), keepdim=True)
            blocks += [mean.flatten(1), (values - mean).square().mean((2, 3)).sqrt()]
        return (*blocks, _patches(stages)) if depths and stages else tuple(blocks)


def _patches(stages: list[Tensor]) -> Tensor:
    """(n, side, side, channels), from the two stages before the last: they teach a head most."""
    middle = stages[-3:-1] or stages
    channels, finest = sum(int(stage.shape[1]) for stage in middle), int(middle[-1].shape[2])
    side = min(finest, math.isqrt((MOST_PATCH_BYTES - 8 * channels) // (channels + 16)))
    return torch.cat([_shrunk(stage, side) for stage in middle], dim=1).permute(0, 2, 3, 1).float()


def _shrunk(stage: Tensor, side: int) -> Tensor:
    factor, rest = divmod(int(stage.shape[2]), side)
    if rest:  # this pooling is ten times as slow in OpenVINO
        return F.adaptive_avg_pool2d(stage, side)
    return F.avg_pool2d(stage, factor) if factor > 1 else stage


def _embed_timm(model: Any, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    if not depths:
        last, stages = model.forward_features(x), []
    elif len({stage["reduction"] for stage in model.feature_info}) == 1:  # a plain transformer
        blocks = _quarters(len(model.feature_info))
        last, stages = model.forward_intermediates(x, indices=blocks, norm=True)
    else:
        last, stages = model.forward_intermediates(x)
    final = model.forward_head(last, pre_logits=True)
    if final.ndim == 3 and (prefix := getattr(model, "num_prefix_tokens", 0)):
        # A transformer that leaves the pooling to its user, which is what Virchow's card does.
        final = torch.cat([final[:, 0], final[:, prefix:].mean(1)], 1)
    return _pooled(final), stages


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


def _embed_transformers(model: Any, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    side, taken = int(x.shape[2]) // patch_side(model), inspect.signature(model.forward).parameters
    settings = {
        "interpolate_pos_encoding": int(x.shape[2]) != getattr(model.config, "image_size", 0),
        "noise": torch.arange(side * side, device=x.device).expand(len(x), -1),  # or MAE shuffles
    }
    settings = {name: value for name, value in settings.items() if name in taken}
    output = model(pixel_values=x, output_hidden_states=True, return_dict=True, **settings)
    last, pooled = output.last_hidden_state, output.get("pooler_output")
    # A ViT's dense pooler is untrained in most files, and its own classifier passes it by.
    if pooled is None or hasattr(getattr(model, "pooler", None), "dense"):
        pooled = last[:, 0] if last.ndim == 3 and last.shape[1] > side * side else _pooled(last)
    stages = list(output.get("reshaped_hidden_states") or output.hidden_states) if depths else []
    if stages and stages[0].ndim == 3:
        norms = (getattr(model, name, None) for name in ("layernorm", "post_layernorm", "norm"))
        norm = next(filter(None, norms), nn.Identity())
        tokens = [
            norm(stages[1 + block])[:, -side * side :] for block in _quarters(len(stages) - 1)
        ]
        stages = [each.unflatten(1, (side, side)).permute(0, 3, 1, 2) for each in tokens]
    return pooled.flatten(1), stages


def _embed_plain(model: Any, x: Tensor, depths: bool) -> tuple[Tensor, list[Tensor]]:
    """A user's module gives its features, or a map of them, which is then its one stage."""
    output = model(x)
    if isinstance(output, list) and output and all(each.ndim == 4 for each in output):
        stages = list(map(_channels_first, output))  # as timm's `features_only` gives them
        return _pooled(stages[-1]), stages * depths
    if not isinstance(output, Tensor) or output.ndim not in (2, 3, 4):
        raise TypeError("it returns no tensor of (images, features) or (images, channels, h, w)")
    output = _channels_first(output)
    return _pooled(output), [output] * (depths and output.ndim == 4 and output.shape[2] > 1)


def _channels_first(output: Tensor) -> Tensor:
    """The images are square, which shows where a map has its channels."""
    is_last = output.ndim == 4 and output.shape[1] == output.shape[2] != output.shape[3]
    return output.permute(0, 3, 1, 2) if is_last else output


def _pooled(output: Tensor) -> Tensor:
    return output if output.ndim == 2 else output.mean(1 if output.ndim == 3 else (2, 3))


def _quarters(depth: int) -> list[int]:
    return sorted({max(0, depth * quarter // 4 - 1) for quarter in (1, 2, 3, 4)})


def library_of(model: nn.Module) -> str:
    """That of its `forward`, which a subclass may have kept or replaced."""
    owner = next(kind for kind in type(model).__mro__ if "forward" in vars(kind))
    library = owner.__module__.partition(".")[0]
    return "" if library == "timm" and not hasattr(model, "forward_features") else library


def patch_side(model: Any) -> int:
    """1 unless it is a transformer."""
    holder = getattr(model, "patch_embed", None) or getattr(model, "config", None)
    side = getattr(holder, "patch_size", 1)
    return side if isinstance(side, int) else side[0]
