"""The networks that can be asked for by name. To add one, add a line to BACKBONES."""

from dataclasses import dataclass
from typing import Any

from featurebank.errors import UsageError, look_up, suggestion

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # mean and deviation per channel

IMAGENET: Statistics = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
HALVES: Statistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
DEFAULT_BACKBONE = "dinov2_s"


@dataclass(frozen=True)
class Backbone:
    tag: str  # timm's `architecture.weights`, or the name of torchvision's weights file
    size: int
    statistics: Statistics
    library: str = "timm"
    has_logits: bool = True
    together: int = 1  # images per call on a CPU core: few patches do not repay loading the weights
    repository: str = ""  # on huggingface.co, where that is not timm/TAG

    @property
    def summary(self) -> str:
        return f"{self.library}'s {self.tag}, at {self.size} px"


BACKBONES = {
    "vit_b_16": Backbone("vit_base_patch16_224.augreg2_in21k_ft_in1k", 224, HALVES),
    "vit_b_32": Backbone("vit_base_patch32_224.augreg_in21k_ft_in1k", 224, HALVES, together=4),
    "vit_l_16": Backbone("vit_large_patch16_224.augreg_in21k_ft_in1k", 224, HALVES),
    "vit_l_32": Backbone("vit_l_32-c7638314", 224, IMAGENET, "torchvision", together=4),
    "resnet18": Backbone("resnet18.a1_in1k", 224, IMAGENET),
    "resnet50": Backbone("resnet50.a1_in1k", 224, IMAGENET),
    "resnet101": Backbone("resnet101.a1_in1k", 224, IMAGENET),
    "efficientnet_b0": Backbone("efficientnet_b0.ra_in1k", 224, IMAGENET),
    "efficientnet_b1": Backbone("efficientnet_b1.ft_in1k", 224, IMAGENET),
    "efficientnet_b2": Backbone("efficientnet_b2.ra_in1k", 256, IMAGENET),
    "efficientnet_b3": Backbone("efficientnet_b3.ra2_in1k", 288, IMAGENET),
    "efficientnet_v2_s": Backbone("tf_efficientnetv2_s.in21k_ft_in1k", 300, HALVES),
    "efficientnet_v2_m": Backbone("tf_efficientnetv2_m.in21k_ft_in1k", 384, HALVES),
    "efficientnet_v2_l": Backbone("tf_efficientnetv2_l.in21k_ft_in1k", 384, HALVES),
    "squeezenet1_0": Backbone("squeezenet1_0-b66bff10", 224, IMAGENET, "torchvision"),
    "squeezenet1_1": Backbone("squeezenet1_1-b8a52dc0", 224, IMAGENET, "torchvision"),
    "shufflenet_v2_x1_0": Backbone("shufflenetv2_x1-5666bf0f80", 224, IMAGENET, "torchvision"),
    "inception_v4": Backbone("inception_v4.tf_in1k", 299, HALVES),
    "dinov2_s": Backbone("vit_small_patch14_dinov2.lvd142m", 224, IMAGENET, has_logits=False),
    "dinov2_b": Backbone("vit_base_patch14_dinov2.lvd142m", 224, IMAGENET, has_logits=False),
}


def find_backbone(name: str) -> Backbone:
    if not name.startswith("timm:"):
        return look_up("backbone", name, BACKBONES)

    import timm

    model = name.removeprefix("timm:")
    try:
        config: Any = timm.get_pretrained_cfg(model, allow_unregistered=False)
    except RuntimeError:
        hint = suggestion(model, timm.list_pretrained() if "." in model else timm.list_models())
        raise UsageError(
            f"timm has no model '{model}'.{hint} See timm.list_pretrained()."
        ) from None
    return Backbone(
        tag=f"{config.architecture}.{config.tag}" if config.tag else config.architecture,
        size=config.input_size[-1],
        statistics=(tuple(config.mean), tuple(config.std)),
        has_logits=config.num_classes == 1000,
        repository=config.hf_hub_id or "",
    )
