"""The types of local features: where each detector is, and what its matches are worth."""

from typing import NamedTuple


class FeatureType(NamedTuple):
    """Plain features, such as edges and lamps, have close runners-up, and a place made of them has look-alikes.

    The calibration is the envelope of the scores that the most similar *wrong* places reach, over the median distance
    of their inliers' runners-up. docs/learned.md gives the recordings.
    """

    module: str  # Holds `make_detector`.
    runner_up: tuple[float, float]  # That distance for plain features, and for distinctive ones.
    chance: float  # The score that another place reaches with distinctive features.
    plain_worth: float  # Of plain features' score, so that look-alikes score as they do with ORB.
    full_repeatability: float  # From here on, a match is so good that the rest of the view has no excuse.
    hopeless_prematch: float  # Below this score, a full match is not worth its time.
    least_score: float  # Of a match that follows no run of loops. Weaker ones add up along a look-alike too.


TYPES = {
    "orb": FeatureType(".orb", (0.195, 0.235), 4.0, 1.0, 0.58, 0.3, 4.0),
    "sift": FeatureType(".sift", (0.195, 0.235), 4.0, 0.8, 0.5, 0.3, 4.0),
    "aliked": FeatureType(".learned.aliked", (0.16, 0.25), 6.0, 0.55, 0.58, 1.5, 14.0),
    "edgepoint2": FeatureType(".learned.edgepoint2", (0.14, 0.21), 7.0, 0.55, 0.58, 1.5, 14.0),
}


def type_of(kind: str) -> str:
    """A network's kind is the name of its model, which begins with the type."""
    return kind.partition("-")[0]
