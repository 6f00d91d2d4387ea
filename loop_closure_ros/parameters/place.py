"""Parameters of the place stage."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class FeatureParameters:
    type: str = param("orb", "Local features.", choices=("orb", "sift", "aliked", "edgepoint2"), read_only=True)
    fallback: str = param(
        "none",
        "Learned features that are tried where those of `type` find no loop, as in changed light.",
        choices=("none", "edgepoint2", "aliked"),
        read_only=True,
    )
    count: int = param(1000, "Most features in one image.", (100, 10000))
    mask: str = param("", "Image file that is black where no feature may lie; empty for none.")


@dataclass(frozen=True)
class SearchParameters:
    skip_recent: int = param(
        30, "Newest keyframes of the session that are not searched, nor are those still in view.", (1, 100000)
    )
    candidates: int = param(4, "Most places proposed for one keyframe.", (1, 20))
    verdict_timeout: float = param(5.0, "Seconds that the place node waits for a verdict.", (0.01, 600.0))
