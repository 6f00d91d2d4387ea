"""SELU for the CPU. Torch's own takes nearly half of ALIKED's time, in an exponential that it does not vectorise."""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.extra import learned_extra

with learned_extra():
    import torch

SCALE = np.float32(1.0507009873554805)
ALPHA = np.float32(1.6732632423543772)
FLOOR = np.float32(-12)  # Below it, the exponential is as good as 0.
HALVINGS = 5
SERIES = tuple(np.float32(1 / factorial) for factorial in (24, 6, 2))


class Selu(torch.nn.Module):
    """The activation of Klambauer et al. 2017. It works in place, on a tensor whose memory has no gaps."""

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if values.device.type != "cpu":
            return torch.selu_(values)
        _selu(values.as_strided([values.numel()], [1]).numpy())
        return values


@compiled
def _selu(values: Array) -> None:
    """exp(x) is the series for exp(x / 32), squared five times."""
    zero = np.float32(0)
    one = np.float32(1)
    shrink = np.float32(0.5**HALVINGS)
    for i in range(len(values)):
        value = values[i]
        x = max(value, FLOOR) * shrink
        power = (((SERIES[0] * x + SERIES[1]) * x + SERIES[2]) * x + one) * x + one
        for _ in range(HALVINGS):
            power *= power
        values[i] = SCALE * (value if value > zero else ALPHA * (power - one))
