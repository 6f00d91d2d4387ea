"""DINOv2's features for each patch of a grey image (Oquab et al. 2023)."""

import warnings
from typing import Any

from loop_closure_ros.errors import ModelError, ParameterError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.device import choose_device, half_precision
from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.networks.hub import load_hub_model
from loop_closure_ros.networks.inputs import as_imagenet, exposed, resized_to_tiles
from loop_closure_ros.parameters.config import Config

with learned_extra():
    import torch

MODEL_TYPES = ("dinov2", "dinov2_with_registers")


class PatchTokens:
    def __init__(self, config: Config) -> None:
        self._patches = config.dinov2.patches
        self._device = choose_device(config)
        name = config.dinov2.model
        skip = config.dinov2.skip_blocks
        model = load_hub_model(name, config)
        if model.config.model_type not in MODEL_TYPES:
            raise ModelError(f"dinov2.model must name a DINOv2 model, but {name} is a {model.config.model_type}")
        blocks = len(model.encoder.layer)
        if skip >= blocks:
            raise ParameterError(f"dinov2.skip_blocks is {skip}, but {name} has only {blocks} blocks")
        del model.encoder.layer[blocks - skip :]
        model.layernorm.reset_parameters()  # Its gains were trained for the last block.
        self._model = _quantised(model) if self._device.type == "cpu" else model.to(self._device)

    def __call__(self, image: Array) -> Array:
        """Normalised tokens (rows, columns, channels)."""
        side = self._model.config.patch_size
        small = exposed(resized_to_tiles(image, self._patches, side))
        rows, columns = small.shape[0] // side, small.shape[1] // side
        with torch.inference_mode(), half_precision(self._device):
            output = self._model(torch.from_numpy(as_imagenet(small)).to(self._device))
        tokens = output.last_hidden_state[0, -rows * columns :]  # The class token and any registers come first.
        return tokens.float().cpu().numpy().reshape(rows, columns, -1)


def _quantised(model: Any) -> Any:
    """Let the linear layers multiply 8-bit integers, on the processors for which torch does that quickly."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return model
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*deprecated")  # Its successor, torchao, needs a C++ compiler to be fast.
        layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
        return torch.ao.quantization.quantize_dynamic(model, layers, inplace=True)
