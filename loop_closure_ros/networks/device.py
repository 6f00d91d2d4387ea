"""Where a network runs."""

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.parameters.config import Config

with learned_extra():
    import torch


def choose_device(config: Config) -> torch.device:
    if config.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if config.device == "cuda":
        raise ParameterError(f"device is cuda, but torch {torch.__version__} finds no GPU; set device to auto or cpu")
    return torch.device("cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """A context in which a GPU multiplies in 16 bits. It changes nothing on a CPU."""
    return torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")
