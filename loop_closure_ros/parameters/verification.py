"""Parameters of the verification stage."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class VerificationParameters:
    min_inliers: int = param(12, "Matches that must fit the geometry of two views.", (8, 10000))
