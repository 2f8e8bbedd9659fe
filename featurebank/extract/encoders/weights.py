"""Finding a backbone's weights file. This is featurebank's only use of the internet."""

import logging
import os
import socket
from pathlib import Path

from featurebank.errors import FeaturebankError, first_line, log
from featurebank.extract.encoders.backbones import Backbone, find_backbone
from featurebank.options import PathLike
from featurebank.spec import Network
from featurebank.support.files import cache_folder, sha256

FROM_FILE = "file"
TORCHVISION_URL = "https://download.pytorch.org/models"
TIMEOUT_SECONDS = 10


def weights_file(name: str, given: PathLike | None) -> Path:
    """The user's file, or else the published weights, from the cache if they are there."""
    if given is not None:
        if not Path(given).is_file():
            raise FeaturebankError(f"There is no weights file at {given}.")
        return Path(given)
    backbone = find_backbone(name)
    try:
        return _from_hub(backbone) if backbone.library == "timm" else _from_torchvision(backbone)
    except Exception as error:  # each layer of the network stack has its own exceptions
        raise FeaturebankError(
            f"Cannot fetch the weights of {name} ({first_line(error)}). Download "
            f"{backbone.library}'s {backbone.tag} on another machine and pass it with "
            "--weights FILE."
        ) from error


def matching_weights(network: Network, given: tuple[PathLike, ...]) -> Path:
    """The very file that a stored feature set was made with."""
    for path in (weights_file(network.backbone, file) for file in given):
        if sha256(path) == network.sha256:
            return path
    wanted = f"the {network.backbone} weights with SHA-256 {network.sha256[:12]}..."
    if network.weights == FROM_FILE:
        problem = "The file given differs" if given else "They came from a file"
        raise FeaturebankError(
            f"These features were made with {wanted} {problem}: pass that one with --weights."
        )
    path = weights_file(network.backbone, None)
    if sha256(path) != network.sha256:
        raise FeaturebankError(
            f"These features were made with {wanted} The published ones have changed since: pass "
            "the old file with --weights, or extract again into a new bank."
        )
    return path


def _from_hub(backbone: Backbone) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the caller imported it first
    repository, filename = backbone.repository or f"timm/{backbone.tag}", "model.safetensors"
    cached = hub.try_to_load_from_cache(repository, filename)
    if isinstance(cached, str):
        return Path(cached)
    # The download retries for minutes when there is no network; this asks once.
    hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename), token=False)
    log.info("Fetching %s from huggingface.co", backbone.tag)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    return Path(hub.hf_hub_download(repository, filename, token=False))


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
