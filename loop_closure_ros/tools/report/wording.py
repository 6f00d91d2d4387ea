"""What each outcome of a candidate and each kind of step means, in sentences."""

from typing import NamedTuple

from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.tools.report.search_log import PASSED, UNTESTED


class Wording(NamedTuple):
    name: str
    meaning: str
    advice: str = ""  # For when it keeps a true revisit from becoming a loop.


# In the order of the tests. A rejection goes by the name under which it is counted.
OUTCOMES = {
    UNTESTED: Wording("Not tested", "Another candidate of this keyframe had already left no room for a rival."),
    "few_inliers": Wording(
        "Too few inliers",
        "Too few features match and fit one epipolar geometry. That is normal for two different places.",
        "The camera must face about the same way as before. If the light has changed, try -c learned.",
    ),
    "ambiguous_matches": Wording(
        "Ambiguous matches",
        "The inliers are too ambiguous or too crowded to score above chance, as on repeated texture.",
        "Try -c learned, or raise features.count.",
    ),
    "distant_view": Wording(
        "Distant view",
        "One camera sees the scene from much further away than the other, or only at its rim.",
        "Pass closer to where the camera was before.",
    ),
    "gate": Wording(
        "Refused by the gate",
        "The images match, but their pose contradicts the one that the graph predicts, or agrees with an earlier "
        "match that did. That is normal for places that look alike.",
        "If the odometry is not in metres, set odometry.metric:=false. If it drifts where tracking cannot see it, "
        "raise the odometry.*_drift parameters.",
    ),
    "partial_view": Wording(
        "Partial view",
        "The inliers cover only part of the view that the images share, as with a poster or a thing that was moved.",
        "Black out moving parts of the image with features.mask. Odometry lets a partial view count.",
    ),
    "unconfirmed": Wording(
        "Unconfirmed",
        "The images match, but too few keyframes in a row had agreed so far.",
        "Follow the earlier route for a few keyframes more.",
    ),
    "rival": Wording(
        "Rival place",
        "Another place matches about as well, and both cannot be true.",
        "Go on until the two places differ. Odometry tells look-alikes apart.",
    ),
    PASSED: Wording("Passed", "It passed every test. Only the best such match of a keyframe becomes a loop."),
}

STEPS = {
    StepKind.CONFIRMED: "The images tracked this step, and no odometry contradicts them.",
    StepKind.CORRECTED: "The odometry slipped on this step, so the motion in the images was used.",
    StepKind.UNVERIFIED: "The images could not check this step: no calibration, or a blank, blurred or blocked view.",
    StepKind.BROKEN: "By the odometry the two views overlap, yet they share nothing. The robot may have been carried.",
}


def wording_of(outcome: str) -> Wording:
    return OUTCOMES.get(outcome, Wording(outcome, ""))
