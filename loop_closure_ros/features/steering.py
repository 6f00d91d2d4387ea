"""ORB's binary tests, laid out so that a finished descriptor can be turned.

Sixteen tests are repeated at sixteen angles, one 16-bit word for each angle. Turning the patch by a sixteenth of a
circle therefore shifts the words round by one. Descriptors are kept upright, which matches far better than steering
each by its own noisy orientation, and are turned only for a camera that has rolled.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.matching import match
from loop_closure_ros.geometry.poses import Array

TURNS = 16
RADIUS = 14
# Each test compares two points, given as complex offsets from the corner. Maps store descriptors, so these are fixed.
_RADIAL = [(1, 5), (3, 8), (5, 10), (7, 13), (10, 14)]
_ACROSS = [(2 - 2j, 2 + 2j), (5 - 2.5j, 5 + 2.5j), (8 - 3j, 8 + 3j), (12 - 3j, 12 + 3j)]
_ASLANT = [
    (3 - 2j, 7 + 2j),
    (3 + 3j, 7 - 1j),
    (7 - 2j, 11 + 2j),
    (7 + 3j, 11 - 1j),
    (9 - 1j, 13 + 4j),
    (9 + 1j, 13 - 4j),
]
_THROUGH = [(-2 + 1j, 5 + 2j)]
TESTS = np.array(_RADIAL + _ACROSS + _ASLANT + _THROUGH) * np.exp(2j * np.pi * np.arange(TURNS) / TURNS)[:, None, None]

ROLL_FEATURES = 320
MIN_ROLL_QUALITY = 0.15
MIN_ROLL_VOTES = 5


def _byte_directions() -> Array:
    """For each byte of a descriptor and each of its values, the sum of the directions that it calls brighter."""
    steps = (TESTS[..., 1] - TESTS[..., 0]).reshape(-1, 8)
    signs = 2.0 * np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little") - 1
    return (steps @ signs.T).astype(np.complex64)


_DIRECTIONS = _byte_directions()


def steered(descriptors: Array) -> Array:
    """Each descriptor turned to its own orientation, which makes it the same however the camera rolls."""
    return _steer(descriptors, _DIRECTIONS)[0]


def roll(a: Array, b: Array) -> float:
    """The angle that turns the image of descriptors `a` like that of `b`. Zero if unclear, or for other kinds."""
    if a.dtype != np.uint8:
        return 0.0
    (own_a, angles_a), (own_b, angles_b) = (_steer(each[:ROLL_FEATURES], _DIRECTIONS) for each in (a, b))
    found = match(own_a, own_b)
    rolls = (angles_b[found.b] - angles_a[found.a])[found.quality > MIN_ROLL_QUALITY]
    votes = np.exp(8 * (np.cos((rolls[:, None] - np.arange(TURNS)) * (2 * np.pi / TURNS)) - 1)).sum(axis=0)
    turn = int(votes.argmax())
    return turn * 2 * np.pi / TURNS if votes[turn] >= MIN_ROLL_VOTES else 0.0


def turned(descriptors: Array, angles: Array | float) -> Array:
    """The descriptors after their image, or each one's patch, is turned by so many radians from x towards y.

    Other kinds pass unchanged.
    """
    turns = np.rint(np.reshape(angles, (-1, 1)) * (TURNS / (2 * np.pi))).astype(int)
    if descriptors.dtype != np.uint8 or not turns.any():
        return descriptors
    words = np.ascontiguousarray(descriptors).view(np.uint16)
    return np.take_along_axis(words, (np.arange(TURNS) - turns) % TURNS, axis=1).view(np.uint8)


@compiled
def _steer(descriptors: Array, directions: Array) -> tuple[Array, Array]:
    own = np.empty((len(descriptors), 2 * TURNS), np.uint8)
    angles = np.empty(len(descriptors))
    for k in range(len(descriptors)):
        brighter = np.complex64(0)
        for byte in range(2 * TURNS):
            brighter += directions[byte, descriptors[k, byte]]
        angles[k] = np.arctan2(brighter.imag, brighter.real) * (TURNS / (2 * np.pi))
        shift = 2 * round(angles[k])
        for byte in range(2 * TURNS):
            own[k, byte] = descriptors[k, (byte + shift) & (2 * TURNS - 1)]
    return own, angles
