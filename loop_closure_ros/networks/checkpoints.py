"""Where the checkpoints of the feature networks are kept."""

from pathlib import Path

from loop_closure_ros.networks.extra import learned_extra, missing_weights
from loop_closure_ros.parameters.config import Config

with learned_extra():
    import torch


def checkpoint_path(name: str, config: Config) -> Path:
    """In `models.folder`, or else in torch's cache."""
    folder = Path(config.models.folder or Path(torch.hub.get_dir(), "checkpoints"))
    return folder.expanduser() / f"{name}.pth"


def require_fetched(name: str, config: Config) -> None:
    """Only `models fetch` downloads into `models.folder`."""
    path = checkpoint_path(name, config)
    if config.models.folder and not path.is_file():
        raise missing_weights(name, config, f"there is no {path}")
