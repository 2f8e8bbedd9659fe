"""Finding a backbone's weights. This, with hub.py, is featurebank's only use of the internet."""

import hashlib
import json
import socket
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from cachetools import LRUCache

from featurebank.errors import FeaturebankError, UsageError, first_line, log, some
from featurebank.extract.encoders.backbones import Backbone, find_backbone
from featurebank.extract.encoders.configs import CONFIG, PREPROCESSOR, PROCESSOR, read_config
from featurebank.extract.encoders.hub import fetch
from featurebank.options import Passed, PathLike
from featurebank.spec import FROM_FILE, FROM_MODULE, Network
from featurebank.support.files import cache_folder, sha256, stamp_of

if TYPE_CHECKING:
    from torch.nn import Module

Weights: TypeAlias = "Path | Module"

TORCHVISION_URL = "https://download.pytorch.org/models"
TIMEOUT_SECONDS = 10
SHARDED = "model.safetensors.index.json"
USUAL_NAMES = ("model.safetensors", SHARDED, "pytorch_model.bin")

_modules: LRUCache[str, Any] = LRUCache(8)  # the latest that were backbones, by digest


def find_weights(name: str, given: PathLike | None = None, revision: str = "") -> Weights:
    """The user's module, file or folder; or else the published weights, cached if they can be."""
    if isinstance(own := given or name, Passed):
        return own.value.module if "DataParallel" in type(own.value).__name__ else own.value
    backbone = find_backbone(name)
    if given or backbone.source == "folder":
        return _in_folder(Path(given or backbone.tag).expanduser())
    try:
        if backbone.source == "torchvision":
            return _from_torchvision(backbone)
        return _from_hub(replace(backbone, revision=revision or backbone.revision))
    except FeaturebankError:
        raise
    except Exception as error:  # each layer of the network stack has its own exceptions
        raise FeaturebankError(
            f"Cannot fetch the weights of {name} ({first_line(error)}). Download "
            f"{backbone.origin} on another machine and pass it with --weights FILE."
        ) from error


def matching_weights(network: Network, given: tuple[PathLike, ...]) -> Weights:
    """The very weights that a stored feature set was made with."""
    for weights in (find_weights(network.backbone, each) for each in given):
        if digest_of(weights) == network.sha256:
            return weights
    made = (
        f"These features were made with the {network.backbone} weights with SHA-256 "
        f"{network.sha256[:12]}..."
    )
    if network.weights in (FROM_FILE, FROM_MODULE):
        if not given and (known := _recalled(network.sha256)) is not None:
            return known
        kind = "folder" if find_backbone(network.backbone).source == "folder" else network.weights
        problem = f"The {kind} given differs" if given else f"They came from a {kind}"
        way = "in Python, as weights=module" if kind == FROM_MODULE else "with --weights"
        raise FeaturebankError(f"{made} {problem}: pass that one {way}.")
    weights = find_weights(network.backbone, revision=network.revision)
    if digest_of(weights) != network.sha256:
        raise FeaturebankError(
            f"{made} The published ones have changed since: pass the old file with --weights, or "
            "extract again into a new bank."
        )
    return weights


def digest_of(weights: Weights) -> str:
    if isinstance(weights, Path):
        first, *others = (_hashed(file, stamp_of(file)) for file in shards_of(weights))
        return hashlib.sha256("".join([first, *others]).encode()).hexdigest() if others else first
    import torch

    digest = hashlib.sha256(repr([type(layer).__name__ for layer in weights.modules()]).encode())
    for value in weights.state_dict().values():
        if torch.nn.parameter.is_lazy(value):
            raise UsageError("This module has no weights yet. Train it, or load some.")
        if isinstance(value, torch.Tensor):
            digest.update(value.cpu().float().contiguous().numpy().tobytes())
    return digest.hexdigest()


@lru_cache(maxsize=64)
def _hashed(file: Path, stamp: object) -> str:
    """Gigabytes take seconds, and one extraction asks several times."""
    return sha256(file)


def shards_of(path: Path) -> list[Path]:
    if path.name != SHARDED:
        return [path]
    try:
        names = json.loads(path.read_bytes())["weight_map"].values()
    except (ValueError, KeyError):
        raise FeaturebankError(f"{path} is damaged. Fetch it again.") from None
    return [path.parent / Path(name).name for name in sorted(set(names))]


def remember(digest: str, weights: Weights) -> None:
    """A model holds no path and no code, so this machine keeps track of where its backbone is."""
    if not isinstance(weights, Path):
        _modules[digest] = weights
        return
    with suppress(OSError):
        (note := cache_folder() / "folders" / digest).parent.mkdir(parents=True, exist_ok=True)
        note.write_text(str(weights.absolute()), "utf-8")


def _recalled(digest: str) -> "Weights | None":
    with suppress(OSError):
        weights = _modules.get(digest)
        if weights is None:
            weights = Path((cache_folder() / "folders" / Path(digest).name).read_text("utf-8"))
        return weights if digest_of(weights) == digest else None
    return None


def _in_folder(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.is_dir():
        raise FeaturebankError(f"There is no weights file or folder at {path}.")
    usual = [path / name for name in USUAL_NAMES if (path / name).is_file()][:1]
    endings = (".safetensors", ".bin", ".pth", ".pt", ".ckpt")
    found = usual or sorted(file for file in path.iterdir() if file.suffix in endings)
    if len(found) != 1:
        names = some(file.name for file in found) or "no weights"
        raise FeaturebankError(f"{path} holds {names}. Name one file with --weights.")
    return found[0]


def _from_hub(backbone: Backbone) -> Path:
    repository, revision = backbone.repository or f"timm/{backbone.tag}", backbone.revision
    if backbone.source == "hub":
        config = fetch(repository, revision, [CONFIG])
        if not (config and (described := read_config(config.parent))):
            raise FeaturebankError(
                f"{repository} has no {CONFIG} in timm's or transformers' layout. Load it in "
                "Python, and pass backbone=module."
            )
        revision = config.parent.name  # so that all the files are of one commit
        if "model_type" in described.layout:
            fetch(repository, revision, [PREPROCESSOR, PROCESSOR])
    if not (weights := fetch(repository, revision, USUAL_NAMES)):
        raise FileNotFoundError(f"{repository} has none of {some(USUAL_NAMES)}")
    for shard in shards_of(weights):
        fetch(repository, weights.parent.name, [shard.name])
    return weights


def _from_torchvision(backbone: Backbone) -> Path:
    path = cache_folder() / "weights" / f"{backbone.tag}.pth"
    if not path.is_file():
        from torch.hub import download_url_to_file

        url = f"{TORCHVISION_URL}/{path.name}"
        log.info("Fetching %s", url)
        path.parent.mkdir(parents=True, exist_ok=True)
        usual = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torch sets none, and would wait for ever
        try:  # the name ends with the start of the file's hash
            download_url_to_file(url, str(path), backbone.tag.rpartition("-")[2], progress=False)
        finally:
            socket.setdefaulttimeout(usual)
    return path
