"""A quick look at two images, through their strongest features: enough to rank candidates and drop the hopeless."""

from typing import NamedTuple

from loop_closure_ros.features.matching import match
from loop_closure_ros.features.steering import roll, turned
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import View
from loop_closure_ros.verification.coherence import coherent, spots

FEATURES = 420
UPRIGHT_PROMISE = 15.0  # Reached without turning the descriptors, it shows that the camera has hardly rolled.


class Glance(NamedTuple):
    promise: float  # The summed quality of the coherent matches.
    descriptors: Array  # All those of a, turned to suit b.


def glance(a: View, b: View) -> Glance:
    best = _with(a.features.descriptors, a, b)
    if best.promise < UPRIGHT_PROMISE and (angle := roll(a.features.descriptors, b.features.descriptors)):
        rolled = _with(turned(a.features.descriptors, angle), a, b)
        return rolled if rolled.promise > best.promise else best
    return best


def _with(descriptors: Array, a: View, b: View) -> Glance:
    found = match(descriptors[:FEATURES], b.features.descriptors[:FEATURES])
    return Glance(float(found.quality @ coherent(spots(a)[found.a], spots(b)[found.b])), descriptors)
