"""Parameters of the classical back ends. A back end's own group bears its name."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class RetrievalParameters:
    model: str = param(
        "", "File from `loop-closure train`. If empty, a back end fits its own on its first keyframes.", read_only=True
    )
    similarity: str = param(
        "l1",
        "How bovw, vocabulary_tree and adaptive_tree compare two images.",
        choices=("l1", "cosine", "voting"),
        read_only=True,
    )
    filter: str = param(
        "none", "Temporal filter over the back end's scores.", choices=("none", "bayes", "particles"), read_only=True
    )
    particles: int = param(100, "Particles of the particle filter.", (10, 100000), read_only=True)


@dataclass(frozen=True)
class BovwParameters:
    words: int = param(1024, "Words of the flat vocabulary.", (2, 16384), read_only=True)


@dataclass(frozen=True)
class VocabularyTreeParameters:
    branching: int = param(10, "Children of a node.", (2, 100), read_only=True)
    depth: int = param(6, "Most levels. A small training set fills fewer.", (1, 20), read_only=True)


@dataclass(frozen=True)
class AdaptiveTreeParameters:
    capacity: int = param(100, "Most descriptors in a leaf.", (4, 100000), read_only=True)
    factor: float = param(0.5, "How full a fresh leaf may be, as a share of the capacity.", (0.1, 1.0), read_only=True)


@dataclass(frozen=True)
class VladParameters:
    words: int = param(64, "Most centres of the codebook.", (2, 1024), read_only=True)
    depth: int = param(1, "Levels of the codebook; 1 is flat.", (1, 10), read_only=True)
    normalisation: str = param(
        "intra", "Applied to the summed residuals.", choices=("intra", "sqrt", "l2"), read_only=True
    )


@dataclass(frozen=True)
class FisherParameters:
    components: int = param(32, "Gaussians of the mixture.", (1, 512), read_only=True)


@dataclass(frozen=True)
class GistParameters:
    components: int = param(60, "Principal components that are kept.", (2, 512), read_only=True)


@dataclass(frozen=True)
class CnnParameters:
    model: str = param(
        "microsoft/resnet-50", "Hugging Face name, or folder, of a ResNet, RegNet or ConvNeXt.", read_only=True
    )
    layer: int = param(3, "The stage whose output describes an image; 0 is the stem.", (0, 100), read_only=True)


@dataclass(frozen=True)
class MotionCodewordsParameters:
    frames: int = param(
        2, "Insensitivity: consecutive camera frames that a mask is learned from. 1 is no mask.", (1, 8), read_only=True
    )
    radius: int = param(
        60, "Masked distance, of 512 bits, within which two codewords are one word.", (1, 128), read_only=True
    )
