"""Fetching a model's files from huggingface.co. A login is sent only where a model is gated."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from featurebank.errors import FeaturebankError, log


def fetch(repository: str, revision: str, names: Sequence[str]) -> Path | None:
    """The first of these files that the repository has. It lies in a folder named by its commit."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import huggingface_hub as hub
    from huggingface_hub import constants, errors

    constants.HF_HUB_DISABLE_TELEMETRY = True  # in case the caller imported it first
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    cached = [hub.try_to_load_from_cache(repository, name, revision=revision) for name in names]
    if found := next((path for path in cached if isinstance(path, str)), None):
        return Path(found)
    for name in names:
        try:
            token = _login_for(repository, hub.hf_hub_url(repository, name, revision=revision))
        except errors.EntryNotFoundError:
            continue
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            raise FeaturebankError(
                f"huggingface.co has no public model {repository} with a revision '{revision}'. "
                "Check the spelling. Download a private one, and use --backbone local-dir:FOLDER."
            ) from None
        if not name.endswith(".json"):
            log.info("Fetching %s from huggingface.co", repository)
        return Path(hub.hf_hub_download(repository, name, revision=revision, token=token))
    return None


def _login_for(repository: str, url: str) -> str | bool:
    """A download retries for minutes when there is no network; this asks once."""
    import huggingface_hub as hub
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        hub.get_hf_file_metadata(url, token=False)
    except GatedRepoError:
        log.debug("%s is gated", repository)
    else:
        return False
    problem = "You are not logged in"
    if token := hub.get_token():
        try:
            hub.get_hf_file_metadata(url, token=token)
        except RepositoryNotFoundError:  # of which a closed gate is one kind
            problem = "Your login has no access to it yet, or has expired"
        else:
            return token
    raise FeaturebankError(
        f"{repository} is gated. {problem}. Ask for access at https://huggingface.co/{repository}, "
        "then run `hf auth login` or set HF_TOKEN, with a token that may read gated models."
    )
