"""Reading a weights file into a network, whole or not at all, and without running its code."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import safetensors.torch
import torch
from timm.layers import resample_abs_pos_embed
from timm.models import VisionTransformer
from torch import Tensor, nn

from featurebank.errors import FeaturebankError, log, some
from featurebank.extract.encoders.backbones import find_backbone
from featurebank.extract.encoders.weights import shards_of
from featurebank.spec import Network

State = dict[str, Tensor]

CLASSIFIERS = ("classifier", "fc", "heads")  # what torchvision's networks call their last layer


class _Inert:
    """Stands for any class or function that a checkpoint names, as Lightning's settings do."""

    def __new__(cls, *_: object) -> Any:
        return OrderedDict()


class _InertArray:
    """The same for NumPy's arrays and numbers, whose state is no dictionary."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def read_state(path: Path) -> State:
    return {key: value for file in shards_of(path) for key, value in _read(file).items()}


def _read(path: Path) -> State:
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        if is_safetensors:
            return safetensors.torch.load_file(path)
        named = (
            torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zipfile(path) else []
        )
        # A class for each, since torch keeps them in a set.
        kinds = [type("Inert", (_InertArray if "numpy" in n else _Inert,), {}) for n in named]
        with torch.serialization.safe_globals(list(zip(kinds, named, strict=True))):
            saved = torch.load(path, map_location="cpu", weights_only=True)
        if (
            state := _tensors(saved.get("state_dict"))
            or _tensors(saved.get("model"))
            or _tensors(saved)
        ):
            return state
        raise ValueError("it holds no tensors")
    except Exception as error:  # a foreign file can fail in any way inside the unpickler
        raise FeaturebankError(
            f"{path} is neither a whole safetensors file nor a weights-only state dict. "
            "Save it with torch.save(model.state_dict(), FILE)."
        ) from error


def _tensors(saved: Any, prefix: str = "") -> State:
    if isinstance(saved, Tensor):
        return {prefix[:-1]: saved.detach()}
    inner = saved.items() if isinstance(saved, Mapping) else ()
    return {k: t for key, value in inner for k, t in _tensors(value, f"{prefix}{key}.").items()}


def channels_of(state: Mapping[str, Tensor]) -> int:
    """Only a first convolution takes three channels. Depthwise ones take one, wherever they are."""
    taken = {value.shape[1] for value in state.values() if getattr(value, "ndim", 0) == 4}
    return 1 if 1 in taken and 3 not in taken else 3


def own_part(state: State, model: nn.Module, path: Path) -> State:
    """Training scripts nest the network under names of their own, beside heads and losses."""
    own = model.state_dict()
    layers = {key.partition(".")[0] for key in own}
    found: dict[str, set[str]] = defaultdict(set, {"": set()})
    for key in state:
        steps = key.split(".")
        for depth in (depth for depth, step in enumerate(steps) if step in layers):
            found["".join(f"{step}." for step in steps[:depth])].add(steps[depth])
    most = max(map(len, found.values()))
    whole = (prefix for prefix, held in found.items() if len(held) == most)
    first, *others = sorted(whole, key=lambda p: "teacher" not in p)  # DINO's result is its teacher
    # A small block within the network can have layers of the same names.
    others = [p for p in others if 2 * sum(key.startswith(p) for key in state) > len(own)]
    if others:
        log.warning(
            "%s holds several networks. Using '%s', not %s.", path.name, first, some(others)
        )
    return {key.removeprefix(first): value for key, value in state.items() if key.startswith(first)}


def _by_name(state: State, model: nn.Module, last: str) -> State:
    """`Sequential(*network.children())`, the usual way to drop a classifier, numbers the layers."""
    names = {name: str(number) for number, (name, _) in enumerate(model.named_children())}

    def numbered(key: str) -> str:
        layer, dot, rest = key.partition(".")
        return names.get(layer, layer) + dot + rest

    found = [key for key in state if f".{key}".endswith(f".{numbered(last)}")]
    if not found or any(key.endswith(last) for key in state):
        return state
    prefix = found[0].removesuffix(numbered(last))
    renamed = {prefix + numbered(key): prefix + key for key in model.state_dict()}
    return {renamed.get(key, key): value for key, value in state.items()}


def load(model: nn.Module, state: State, network: Network, path: Path) -> None:
    """Load every weight that the read-out uses, or refuse: none may stay random."""
    classifier = getattr(model, "pretrained_cfg", {}).get("classifier") or CLASSIFIERS
    prefixes = (classifier,) if isinstance(classifier, str) else classifier
    unused = ("mask_token", *(f"{p}." for p in prefixes if network.readout != "logits"))

    def is_used(key: str) -> bool:
        return not key.startswith(unused) and "num_batches_tracked" not in key

    needed = {key: value for key, value in model.state_dict().items() if is_used(key)}
    # Swin's and BEiT's files hold index tables that timm now computes.
    computed = dict(model.named_buffers()).keys() - needed.keys()
    state = own_part(_by_name(state, model, [*needed][-1]), model, path)
    state = {key: value for key, value in state.items() if is_used(key) and key not in computed}

    if isinstance(model, VisionTransformer):
        with suppress(KeyError, RuntimeError, ValueError):  # a misfit is reported below
            state["pos_embed"] = resample_abs_pos_embed(
                state["pos_embed"],
                new_size=model.patch_embed.grid_size,
                num_prefix_tokens=0 if model.no_embed_class else model.num_prefix_tokens,
            )

    reshaped = {key for key in needed if key in state and state[key].shape != needed[key].shape}
    check_fit(network, path, needed.keys() - state, state.keys() - needed, reshaped)
    model.load_state_dict(state, strict=False)


def check_fit(
    network: Network,
    path: Path,
    lacking: Collection[str],
    unknown: Collection[str],
    reshaped: Collection[str],
) -> None:
    misfits = {"lacks": lacking, "has the unknown": unknown, "has another shape for": reshaped}
    faults = (f"{how} {some(sorted(keys), 2)}" for how, keys in misfits.items() if keys)
    if not (details := "; ".join(faults)):
        return
    if network.layout:
        raise FeaturebankError(
            f"{path} does not fit the config of {network.backbone}: it {details}. If its card "
            "gives further arguments, add them to the config's model_args, use its name in "
            "`featurebank list backbones`, or build it in Python and pass backbone=module."
        )
    summary = find_backbone(network.backbone).summary
    raise FeaturebankError(f"{path} does not fit {network.backbone} ({summary}): it {details}.")
