"""EdgePoint2 (Yao et al. 2025) for inference, without its dense descriptor map.

An encoder gives features at 1/2, 1/8 and 1/32 of the image's size. One head turns their sum into a score for each
pixel, and another turns them into descriptors, at 1/4. That head is half of the published network's work, so here it
runs only at the keypoints, on features that are interpolated there. Batch normalisations are folded into the weights.
"""

from collections.abc import Mapping
from typing import NamedTuple

from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.networks.layers import mix

with learned_extra():
    import torch
    from torch.nn import functional
    from torch.nn.utils.fusion import fuse_conv_bn_weights

EPSILON = 1e-5  # Of every normalisation.
CELL = 4  # The descriptor head's stride, in pixels.


class Convolution(NamedTuple):
    weight: torch.Tensor
    bias: torch.Tensor

    def __call__(self, features: torch.Tensor, stride: int = 1) -> torch.Tensor:
        if self.weight.shape[2] == 1:
            return mix(features, self.weight, self.bias)
        return functional.conv2d(features, self.weight, self.bias, stride, padding=1)


class Residual(NamedTuple):
    first: Convolution
    second: Convolution
    skip: Convolution | None

    def __call__(self, features: torch.Tensor) -> torch.Tensor:
        shortcut = features if self.skip is None else self.skip(features)
        return self.second(self.first(features).relu_()).add_(shortcut).relu_()


class SparseEdgePoint2:
    """Any of the published sizes: the checkpoint's shapes give the widths."""

    def __init__(self, checkpoint: Mapping[str, torch.Tensor], device: torch.device) -> None:
        weights = {name: value.to(device) for name, value in checkpoint.items()}
        self._stem = [_folded(weights, f"block1.{index}") for index in (0, 1)]
        self._blocks = [_residual(weights, name) for name in ("block1.2", "block2", "block3")]
        self._score_inputs = [_plain(weights, f"conv{level}") for level in (1, 2, 3)]
        self._score_head = [_plain(weights, f"score_head.{index}") for index in (0, 2, 4)]
        self._descriptor_input = _plain(weights, "desc_head.0")
        self._grouped = _folded(weights, "desc_head.1")
        self._descriptor_output = _plain(weights, "desc_head.2")

    def levels(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Features of an image (H, W) at 1/2, 1/4, 1/8 and 1/32 of its size."""
        image = functional.layer_norm(image, image.shape, eps=EPSILON)
        half = self._stem[0](image[None, :, :, None].permute(0, 3, 1, 2), stride=2).relu_()
        half = self._blocks[0](self._stem[1](half).relu_())
        quarter = functional.avg_pool2d(half, 2)
        eighth = self._blocks[1](functional.avg_pool2d(quarter, 2))
        coarsest = self._blocks[2](functional.avg_pool2d(eighth, 4))
        return [half, quarter, eighth, coarsest]

    def scores(self, levels: list[torch.Tensor]) -> torch.Tensor:
        """How good a keypoint each pixel is, as a logit. The coarsest level is enlarged in two steps, to save time."""
        half, _, eighth, coarsest = levels
        summed = self._score_inputs[1](eighth).add_(_enlarged(self._score_inputs[2](coarsest)))
        summed = self._score_inputs[0](half).add_(_enlarged(summed))
        first, second, last = self._score_head
        return functional.pixel_shuffle(last(second(first(summed).relu_()).relu_()), 2)[0, 0]

    def describe(self, levels: list[torch.Tensor], points: torch.Tensor) -> torch.Tensor:
        """Unit descriptors at pixel positions (N, 2). The head's first layer is linear, so it precedes the sampling."""
        _, quarter, eighth, coarsest = levels
        weights = self._descriptor_input.weight.split([level.shape[1] for level in levels[1:]], dim=1)
        coarse = mix(eighth, weights[1], self._descriptor_input.bias).add_(_enlarged(mix(coarsest, weights[2])))

        steps = torch.arange(-1, 2, device=points.device) * CELL
        taps = torch.cartesian_prod(steps, steps).flip(1)[:, None] + points
        fine = _sample(quarter, *_bilinear(quarter, taps, CELL))
        cells, shares = _bilinear(coarse, taps, 2 * CELL)

        # The grouped 3 x 3 convolution, one tap at a time, which keeps the samples in the processor's cache.
        channels, width = self._grouped.weight.shape[:2]
        kernels = self._grouped.weight.permute(2, 3, 0, 1).reshape(len(taps), -1, width, width).mT.contiguous()
        hidden = self._grouped.bias.reshape(-1, 1, width).repeat(1, len(points), 1)
        for tap, kernel in enumerate(kernels):
            samples = _sample(coarse, cells[tap], shares[tap]).addmm_(fine[tap], weights[0].flatten(1).T)
            hidden.baddbmm_(samples.unflatten(1, (channels // width, width)).transpose(0, 1), kernel)
        output = self._descriptor_output
        hidden = hidden.relu_().transpose(0, 1).flatten(1)
        descriptors = functional.normalize(functional.linear(hidden, output.weight.flatten(1), output.bias), dim=1)
        # Half of each descriptor's energy is common to the whole image, and changes with its light.
        return functional.normalize(descriptors - descriptors.sum(dim=0) / (len(points) + 1), dim=1)


def _plain(weights: Mapping[str, torch.Tensor], name: str) -> Convolution:
    return Convolution(_channels_last(weights[f"{name}.weight"]), weights[f"{name}.bias"])


def _folded(weights: Mapping[str, torch.Tensor], name: str, index: int = 0) -> Convolution:
    """A convolution and the batch normalisation after it, as one."""
    mean, variance, gain, shift = (
        weights[f"{name}.layer.{index + 1}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
    )
    kernel = weights[f"{name}.layer.{index}.weight"]
    weight, bias = fuse_conv_bn_weights(kernel, None, mean, variance, EPSILON, gain, shift)
    return Convolution(_channels_last(weight.detach()), bias.detach())


def _residual(weights: Mapping[str, torch.Tensor], name: str) -> Residual:
    skip = _plain(weights, f"{name}.skip") if f"{name}.skip.weight" in weights else None
    return Residual(_folded(weights, name), _folded(weights, name, 3), skip)


def _channels_last(weight: torch.Tensor) -> torch.Tensor:
    return weight.to(memory_format=torch.channels_last)


def _enlarged(level: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(level, scale_factor=4, mode="bilinear")


def _bilinear(level: torch.Tensor, points: torch.Tensor, stride: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The four cells of a level around each pixel position (..., 2), and their shares."""
    height, width = level.shape[2:]
    x, y = ((points + 0.5) / stride - 0.5).unbind(-1)
    left = x.floor().clamp(0, width - 2)
    top = y.floor().clamp(0, height - 2)
    right = (x - left).clamp(0, 1)
    down = (y - top).clamp(0, 1)
    corner = (top * width + left).long()
    cells = corner, corner + 1, corner + width, corner + width + 1
    shares = (1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down
    return torch.stack(cells, dim=-1), torch.stack(shares, dim=-1)


def _sample(level: torch.Tensor, cells: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Weighted sums of a level's cells. With many channels, `grid_sample` is far slower."""
    table = level[0].permute(1, 2, 0).flatten(0, 1)
    sums = functional.embedding_bag(cells.view(-1, 4), table, mode="sum", per_sample_weights=shares.view(-1, 4))
    return sums.unflatten(0, cells.shape[:-1])
