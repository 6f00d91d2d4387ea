"""Models in the format of the Hugging Face hub, by name or from a folder."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import ModelError
from loop_closure_ros.networks.extra import first_line, learned_extra, missing_weights
from loop_closure_ros.parameters.config import Config

with learned_extra():
    import huggingface_hub
    import transformers

FILES = ("config.json", "model.safetensors")
log = logging.getLogger(__name__)


def load_hub_model(name: str, config: Config) -> Any:
    """The model without its task's head, on the CPU and ready for inference. `name` is a hub name or a folder."""
    if config.models.folder and not _on_disk(name, config):
        raise missing_weights(name, config, f"they are not in {_place_in_folder(name, config)}")
    folder = fetch_hub_model(name, config)
    try:
        with _quiet():
            model, report = transformers.AutoModel.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
    except Exception as error:  # Each library that reads a part of the folder has its own kinds.
        raise ModelError(f"cannot read the model in {folder} ({first_line(error)}); delete or replace it") from error
    if report["missing_keys"]:  # They would be random.
        raise ModelError(f"the model in {folder} lacks weights, such as {min(report['missing_keys'])}")
    return model.float().eval().requires_grad_(False)


def fetch_hub_model(name: str, config: Config) -> Path:
    """Download a model into `models.folder`, or else into the hub's cache, unless it is there. Returns its folder."""
    found = _on_disk(name, config)
    if found:
        return found
    log.info("Downloading the model %s", name)
    target = _place_in_folder(name, config)
    try:
        paths = [huggingface_hub.hf_hub_download(name, file, local_dir=target) for file in FILES]
    except Exception as error:  # The hub's HTTP client, and so its errors, differ between versions.
        raise missing_weights(name, config, first_line(error)) from error
    return Path(paths[0]).parent


def _place_in_folder(name: str, config: Config) -> Path | None:
    return Path(config.models.folder).expanduser() / name if config.models.folder else None


def _complete(folder: Path) -> bool:
    return all((folder / file).is_file() for file in FILES)


def _on_disk(name: str, config: Config) -> Path | None:
    """Looks without the network, for which an offline robot would wait."""
    own = Path(name).expanduser()
    if _complete(own):
        return own
    try:
        huggingface_hub.utils.validate_repo_id(name)
    except ValueError as error:
        raise ModelError(f"{name!r} is neither a model's name nor a folder with {' and '.join(FILES)}") from error
    folder = _place_in_folder(name, config)
    if folder:
        return folder if _complete(folder) else None
    cached = [huggingface_hub.try_to_load_from_cache(name, file) for file in FILES]
    return Path(str(cached[0])).parent if all(isinstance(path, str) for path in cached) else None


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the progress bar for reading a file, and the table of the head's unused weights."""
    verbosity = transformers.logging.get_verbosity()
    bars = transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        if bars:
            transformers.logging.enable_progress_bar()
