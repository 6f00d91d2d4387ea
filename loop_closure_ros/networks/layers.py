"""What the feature networks have in common."""

from loop_closure_ros.networks.extra import learned_extra

with learned_extra():
    import torch
    from torch.nn import functional

STRIDE = 32  # Of their coarsest level. The image's sides must be multiples of it.


def mix(features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """A 1 x 1 convolution, which for so few channels is faster as a matrix product."""
    return functional.linear(features.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
