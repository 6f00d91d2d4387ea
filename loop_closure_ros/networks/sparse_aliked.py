"""ALIKED (Zhao et al. 2023) without its dense feature map.

The published network enlarges four levels of features to the image's size, joins them, and reads scores and descriptors
from the result. That map takes most of the time. Here the score head's first layer, which is linear, runs on each
level before it is enlarged, and descriptors sample the levels only where they need them.
"""

from typing import Any

from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.networks.layers import mix
from loop_closure_ros.networks.selu import Selu

with learned_extra():
    import torch
    from torch.nn import functional
    from torch.nn.utils.fusion import fuse_conv_bn_eval


class SparseAliked:
    """Takes over one of kornia's ALIKED models, and runs it on grey images."""

    def __init__(self, model: Any, device: torch.device) -> None:
        for block in model.block1, model.block2:
            block.conv1 = fuse_conv_bn_eval(block.conv1, block.bn1)
            block.conv2 = fuse_conv_bn_eval(block.conv2, block.bn2)
            block.bn1 = torch.nn.Identity()
            block.bn2 = torch.nn.Identity()
        for parent in list(model.modules()):
            for name, child in parent._modules.items():  # `named_children` would name a shared one only once.
                if isinstance(child, torch.nn.SELU):
                    setattr(parent, name, Selu())
        first = model.block1.conv1
        first.weight.data = first.weight.sum(dim=1, keepdim=True)  # Grey is three equal colours.
        self._model = model.to(device, memory_format=torch.channels_last)

    def levels(self, image: torch.Tensor) -> list[torch.Tensor]:
        """Features of an image (H, W) at 1, 1/2, 1/8 and 1/32 of its size."""
        model = self._model
        full = model.block1(image[None, :, :, None].permute(0, 3, 1, 2))
        half = model.block2(model.pool2(full))
        eighth = model.block3(model.pool4(half))
        coarsest = model.block4(model.pool4(eighth))
        stages = (model.conv1, full), (model.conv2, half), (model.conv3, eighth), (model.conv4, coarsest)
        return [model.gate(mix(features, conv.weight)) for conv, features in stages]

    def scores(self, levels: list[torch.Tensor]) -> torch.Tensor:
        """How good a keypoint each pixel is, from 0 to 1."""
        head = self._model.score_head
        full, half, *coarse = map(mix, levels, head[0].weight.chunk(len(levels), dim=1))
        for level in coarse:
            half += _enlarged(level, half)
        full += _enlarged(half, full)
        return head[1:](full)[0, 0].float().sigmoid_()

    def describe(self, levels: list[torch.Tensor], points: torch.Tensor) -> torch.Tensor:
        """Unit descriptors at pixel positions (N, 2), from the sparse deformable descriptor head (SDDH)."""
        head = self._model.desc_head
        patch_conv, gate, offset_conv = head.offset_conv
        steps = torch.arange(head.kernel_size, device=points.device) - head.kernel_size // 2
        window = torch.cartesian_prod(steps, steps).flip(1)
        patches = _sample(levels, points.floor()[:, None] + window)
        patch_weight = patch_conv.weight.permute(0, 2, 3, 1).flatten(1)
        hidden = gate(functional.linear(patches.flatten(1), patch_weight, patch_conv.bias))
        reach = max(levels[0].shape[2:]) / 4
        offsets = functional.linear(hidden, offset_conv.weight.flatten(1), offset_conv.bias).clamp(-reach, reach)
        samples = _sample(levels, points[:, None] + offsets.unflatten(1, (2, -1)).mT)
        samples = gate(functional.linear(samples, head.sf_conv.weight.flatten(1)))
        return functional.normalize((samples.flatten(1) @ head.agg_weights.flatten(0, 1)).float(), dim=1)


def _enlarged(level: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(level, like.shape[2:], mode="bilinear", align_corners=True)


def _sample(levels: list[torch.Tensor], points: torch.Tensor) -> torch.Tensor:
    """What the dense map would hold at pixel positions (N, M, 2): unit vectors, or zero outside the image."""
    height, width = levels[0].shape[2:]
    grid = points[None] * points.new_tensor([2 / (width - 1), 2 / (height - 1)]) - 1
    parts = [functional.grid_sample(level, grid, align_corners=True)[0] for level in levels]
    features = torch.cat(parts)
    inside = (grid[0].abs() <= 1).all(dim=2)
    inverse_norms = features.square().sum(dim=0).clamp(1e-12).rsqrt()
    return (features * (inside * inverse_norms)).permute(1, 2, 0)
