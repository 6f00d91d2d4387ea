"""ALIKED's published checkpoints, from kornia's download or from a folder."""

from pathlib import Path
from typing import Any

from loop_closure_ros.errors import ModelError
from loop_closure_ros.networks.checkpoints import checkpoint_path, require_fetched
from loop_closure_ros.networks.extra import first_line, learned_extra, missing_weights
from loop_closure_ros.parameters.config import Config

with learned_extra(python=(3, 11)):  # No kornia for Python 3.10 has ALIKED.
    import torch
    from kornia.feature import ALIKED


def load_aliked(config: Config) -> Any:
    """kornia's model, on the CPU and ready for inference."""
    name = config.aliked.model
    if not config.models.folder:
        return _from_cache_or_hub(config)
    require_fetched(name, config)
    path = checkpoint_path(name, config)
    model = ALIKED(name)
    try:
        model.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # A damaged file fails in many ways.
        raise ModelError(f"{path} is not a checkpoint of {name}; delete or replace it") from error
    return model.eval().requires_grad_(False)


def fetch_aliked(config: Config) -> Path:
    """Download the checkpoint into `models.folder`, or else into torch's cache, unless it is there."""
    path = checkpoint_path(config.aliked.model, config)
    if config.models.folder and not path.is_file():
        weights = _from_cache_or_hub(config).state_dict()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        torch.save(weights, partial)
        partial.replace(path)
    load_aliked(config)  # Fills the cache, and finds a damaged file before the robot does.
    return path


def _from_cache_or_hub(config: Config) -> Any:
    try:
        return ALIKED.from_pretrained(config.aliked.model).requires_grad_(False)
    except (OSError, RuntimeError) as error:
        raise missing_weights(config.aliked.model, config, first_line(error)) from error
