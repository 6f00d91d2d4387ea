"""EdgePoint2's published checkpoints, from one commit of its authors' repository."""

import hashlib
import logging
from dataclasses import replace
from pathlib import Path

from loop_closure_ros.errors import ModelError
from loop_closure_ros.networks.checkpoints import checkpoint_path, require_fetched
from loop_closure_ros.networks.extra import first_line, learned_extra, missing_weights
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.learned import ModelParameters

with learned_extra():
    import torch

SOURCE = "https://raw.githubusercontent.com/HITCSC/EdgePoint2/c589a5784b3f3fe712e77fad046cc6adf61c1aa7/weights"
SHA256 = {
    "edgepoint2-L64": "df0bef95b51d02f2e29e01ccf2a1e45630a50af20593dba362d7d88e104e223f",
    "edgepoint2-S64": "a2c7737a85844921a0fded7225cf48c5f596b7eff130abc8711ee5ae5017f097",
}

log = logging.getLogger(__name__)


def load_edgepoint2(config: Config) -> dict[str, torch.Tensor]:
    """The weights, on the CPU."""
    require_fetched(config.edgepoint2.model, config)
    return torch.load(fetch_edgepoint2(config), map_location="cpu", weights_only=True)


def fetch_edgepoint2(config: Config) -> Path:
    """Download the checkpoint into `models.folder`, or else into torch's cache, unless it is there."""
    name = config.edgepoint2.model
    path = checkpoint_path(name, config)
    if not path.is_file():
        url = f"{SOURCE}/{name.removeprefix('edgepoint2-')}.pth"
        if config.models.folder:  # It is filled through the cache.
            url = fetch_edgepoint2(replace(config, models=ModelParameters())).absolute().as_uri()
        log.info("Fetching %s", url)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(path), hash_prefix=SHA256[name])
        except (OSError, RuntimeError) as error:
            raise missing_weights(name, config, first_line(error)) from error
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256[name]:
        raise ModelError(f"{path} is not the published checkpoint of {name}; delete or replace it")
    return path
