"""The networks that can be asked for by name. To add one, add a line to BACKBONES."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from featurebank.errors import UsageError, look_up, suggestion
from featurebank.options import LOCAL_DIR, Passed

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # mean and deviation per channel
Layout = dict[str, Any]  # timm's `architecture` and `model_args`, or a config of transformers

IMAGENET: Statistics = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
HALVES: Statistics = ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
DEFAULT_BACKBONE = "dinov2_s"
HF_HUB, MODULE = "hf-hub:", "module:"


@dataclass(frozen=True)
class Backbone:
    tag: str  # timm's `architecture.weights`, torchvision's file, a repository or a folder
    size: int  # 0 if only its config can tell
    statistics: Statistics
    source: Literal["timm", "torchvision", "hub", "folder", "module"] = "timm"
    has_logits: bool = True
    together: int = 1  # images per call on a CPU core: few patches do not repay loading the weights
    repository: str = ""  # on huggingface.co, where that is not timm/TAG
    revision: str = "main"
    # Of a model that is set up as its card says. Its config may add to the layout.
    licence: str = ""
    layout: Layout = field(default_factory=dict)

    @property
    def origin(self) -> str:
        return self.tag if self.source == "hub" else f"{self.source}'s {self.tag}"

    @property
    def summary(self) -> str:
        return f"{self.origin}, at {self.size} px" + f"; {self.licence}" * bool(self.licence)

    def stored_as(self, name: str) -> str:
        """Without a revision, which a spec holds apart, and without this machine's folders."""
        if self.source == "folder":
            return LOCAL_DIR + Path(self.tag).resolve().name
        if self.source == "module":
            return MODULE + self.tag
        return name.partition("@")[0]


def _carded(
    repository: str, size: int, statistics: Statistics, licence: str, **layout: Any
) -> Backbone:
    if name := layout.pop("architecture", None):
        layout = {"architecture": name, "model_args": layout | {"init_values": 1e-5}}
    return Backbone(
        repository,
        size,
        statistics,
        "hub",
        False,
        repository=repository,
        licence=licence,
        layout=layout,
    )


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
    "uni": _carded(
        *("MahmoodLab/UNI", 224, IMAGENET, "CC BY-NC-ND 4.0, gated"),
        architecture="vit_large_patch16_224",
    ),
    "virchow": _carded(
        *("paige-ai/Virchow", 224, IMAGENET, "Apache 2.0, gated"),
        architecture="vit_huge_patch14_224",
        mlp_layer="SwiGLUPacked",
        act_layer="silu",
        mlp_ratio=5.3375,
        global_pool="",
    ),
    "gigapath": _carded(
        *("prov-gigapath/prov-gigapath", 224, IMAGENET, "Apache 2.0, gated"),
        architecture="vit_giant_patch14_dinov2",
        patch_size=16,
    ),
    "h_optimus": _carded(
        "bioptimus/H-optimus-0",
        224,
        ((0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)),
        "Apache 2.0, gated",
        architecture="vit_giant_patch14_reg4_dinov2",
    ),
    "rad_dino": _carded(
        *("microsoft/rad-dino", 518, ((0.5307,) * 3, (0.2583,) * 3), "MIT"),
        model_type="dinov2",
        image_size=518,
    ),
    "phikon": _carded(
        *("owkin/phikon", 224, IMAGENET, "Owkin non-commercial licence"), model_type="vit"
    ),
}


def set_name(name: str) -> str:
    """What its feature set is called."""
    if ":" not in name and not isinstance(name, Passed):
        return name
    last = find_backbone(name).stored_as(name).partition(":")[2].rpartition("/")[2]
    return re.sub(r"[^\w.-]+", "_", last).lstrip(".-") or "network"


def find_backbone(name: str) -> Backbone:
    """All that the name itself tells."""
    if isinstance(name, Passed) or name.startswith(MODULE):
        return Backbone(name.removeprefix(MODULE), 0, IMAGENET, "module", False)
    if name.startswith(LOCAL_DIR):
        return Backbone(name.removeprefix(LOCAL_DIR), 0, IMAGENET, "folder", False)
    if name.startswith(HF_HUB):
        return _on_hub(name.removeprefix(HF_HUB))
    if name.startswith("timm:"):
        return _in_timm(name.removeprefix("timm:"))
    if "/" in name:
        way = LOCAL_DIR if Path(name).is_dir() else HF_HUB
        raise UsageError(f"Unknown backbone '{name}'. Did you mean '{way}{name.split(':')[-1]}'?")
    return look_up("backbone", name, BACKBONES)


def _on_hub(name: str) -> Backbone:
    repository, _, revision = name.partition("@")
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository):
        raise UsageError(f"{HF_HUB} takes ORG/NAME, as in {HF_HUB}facebook/dinov2-small.")
    carded = (b for b in BACKBONES.values() if b.repository.lower() == repository.lower())
    backbone = next(carded, Backbone(repository, 0, IMAGENET, "hub", False, repository=repository))
    return replace(backbone, revision=revision or "main")


def _in_timm(model: str) -> Backbone:
    import timm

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
