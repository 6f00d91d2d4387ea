"""Parameters of the pretrained networks."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class ModelParameters:
    folder: str = param(
        "", "Folder that holds the networks' weights. If empty, they are downloaded on first use.", read_only=True
    )


@dataclass(frozen=True)
class Dinov2Parameters:
    model: str = param("facebook/dinov2-small", "Name on the Hugging Face hub, or a folder.", read_only=True)
    patches: int = param(84, "Patches of 14 x 14 pixels that an image is resized to.", (24, 2048), read_only=True)
    skip_blocks: int = param(2, "Last blocks of the transformer that are left out.", (0, 40), read_only=True)


@dataclass(frozen=True)
class AlikedParameters:
    model: str = param(
        "aliked-t16",
        "Which of ALIKED's published networks to use.",
        choices=("aliked-t16", "aliked-n16", "aliked-n16rot", "aliked-n32"),
        read_only=True,
    )
    pixels: int = param(130_000, "Pixels that an image is resized to.", (20_000, 2_000_000), read_only=True)


@dataclass(frozen=True)
class EdgePoint2Parameters:
    model: str = param(
        "edgepoint2-L64",
        "Which of EdgePoint2's published networks to use.",
        choices=("edgepoint2-L64", "edgepoint2-S64"),
        read_only=True,
    )
    pixels: int = param(60_000, "Pixels that an image is resized to.", (20_000, 2_000_000), read_only=True)
