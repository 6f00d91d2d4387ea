"""Parameters of the verification stage."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class VerificationParameters:
    min_inliers: int = param(12, "Matches at distinct spots that must fit the geometry of two views.", (8, 10000))
    min_score: float = param(30.0, "Evidence that agreeing keyframes must add up to for a loop.", (1.0, 1e6))
    instant_score: float = param(45.0, "Evidence with which one keyframe closes a loop by itself.", (1.0, 1e6))
    min_coverage: float = param(
        0.84, "Share of the shared view's features over which a sharp match must spread.", (0.0, 1.0)
    )
    max_drift: float = param(
        0.15,
        "Largest correction that a loop may ask for, per metre travelled, even if the gate allows more.",
        (0.0, 10.0),
    )
