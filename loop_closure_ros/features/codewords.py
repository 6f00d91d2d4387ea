"""Binary descriptors with a mask of the bits that survived the camera's motion (Zhang, Lilly and Vela 2016).

A set of codewords is an array (2, N, LENGTH / 64) of packed bits: the descriptors, then their masks.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.features.hamming import as_words, popcount
from loop_closure_ros.geometry.poses import Array

BITS, MASK = 0, 1
LENGTH = 512
SIDE = 48
SMOOTHING = 2.0
MOST_CORNERS = 500
WINDOW = (15, 15)  # Of the optical flow that follows them.
MAX_CHANGED = LENGTH // 5  # Bits by which a patch may change from one frame to the next and still be the same.
MIN_STABLE = LENGTH // 2
# Positions of the two pixels of each test in a flattened patch. RandomState's stream never changes, as maps require.
TESTS = np.rint(np.random.RandomState(0).normal(SIDE // 2, SIDE / 5, (2, LENGTH, 2))).clip(0, SIDE - 1) @ [SIDE, 1]
TESTS = TESTS.astype(np.intp)


def learn(image: Array, corners: Array, earlier: Sequence[Array]) -> Array:
    """A codeword for each corner, from as many of the `earlier` frames, newest first, as it can be followed through."""
    corners = corners[:MOST_CORNERS]
    views = [patches(image, corners)]
    followed = [np.ones(len(corners), bool)]
    for frame in earlier:
        if frame.shape != image.shape or not len(corners):
            break
        corners, found, _ = cv2.calcOpticalFlowPyrLK(image, frame, corners, corners.copy(), winSize=WINDOW)
        views.append(patches(frame, corners))
        changed = np.count_nonzero(_tests(views[-1]) != _tests(views[-2]), axis=1)
        followed.append(followed[-1] & (found.ravel() > 0) & (changed <= MAX_CHANGED))
        image = frame
    learned = from_views(np.array(views), np.array(followed))
    return learned.compress(stable_bits(learned) >= MIN_STABLE, axis=1)


def patches(image: Array, corners: Array) -> Array:
    """The smoothed pixels that the tests read around each corner: (N, 2, LENGTH)."""
    smooth = np.pad(cv2.GaussianBlur(image, (0, 0), SMOOTHING), SIDE // 2, mode="edge")
    x, y = np.rint(np.nan_to_num(corners)).clip(0, np.array(image.shape[::-1]) - 1).astype(np.intp).T
    width = smooth.shape[1]
    return smooth.take((y * width + x)[:, None, None] + (TESTS // SIDE * width + TESTS % SIDE))


def from_views(views: Array, followed: Array) -> Array:
    """The bits of each corner's mean patch, and as its mask the bits on which all views agree.

    `views` is (frames, N, 2, LENGTH), and `followed` (frames, N) says which of them count.
    """
    total = (views * followed[:, :, None, None]).sum(axis=0, dtype=np.uint16)
    tests = _tests(views)
    stable = ((tests == tests[0]) | ~followed[:, :, None]).all(axis=0)
    return as_words(np.packbits([_tests(total), stable], axis=-1))


def stable_bits(codewords: Array) -> Array:
    return np.unpackbits(codewords[MASK].view(np.uint8), axis=1).sum(axis=1)


def _tests(pixels: Array) -> Array:
    return pixels[..., 0, :] < pixels[..., 1, :]


def merged(codewords: Array, radius: int) -> Array:
    """Join codewords within `radius` of each other, so that repeated texture counts once."""
    joined = codewords.copy()
    return joined.compress(_merge(joined[BITS], joined[MASK], radius), axis=1)


@compiled
def distance(bits_a: Array, masks_a: Array, i: int, bits_b: Array, masks_b: Array, j: int) -> float:
    """The differing bits under each mask, weighted by the size of the other mask."""
    size_a = size_b = under_a = under_b = 0
    for word in range(bits_a.shape[1]):
        differing = bits_a[i, word] ^ bits_b[j, word]
        size_a = size_a + popcount(masks_a[i, word])
        under_a = under_a + popcount(differing & masks_a[i, word])
        size_b = size_b + popcount(masks_b[j, word])
        under_b = under_b + popcount(differing & masks_b[j, word])
    return (size_b * under_a + size_a * under_b) / (size_a + size_b)


@compiled
def nearest(
    bits: Array, masks: Array, word_bits: Array, word_masks: Array, queries: Array, words: Array, radius: int
) -> Array:
    """For each codeword, the nearest within `radius` of the words that it is paired with, or -1."""
    best = np.full(len(bits), -1)
    least = np.full(len(bits), radius + 1e-6)
    for n, i in enumerate(queries):
        found = distance(bits, masks, i, word_bits, word_masks, words[n])
        if found < least[i]:
            best[i] = words[n]
            least[i] = found
    return best


@compiled
def _merge(bits: Array, masks: Array, radius: int) -> Array:
    """Narrow the masks of the codewords that absorb others, and return which remain."""
    remains = np.full(len(bits), True)
    common = np.empty(bits.shape[1], np.uint64)
    for i in range(len(bits)):
        for j in range(i):
            if remains[j] and distance(bits, masks, i, bits, masks, j) <= radius:
                size = 0
                for word in range(len(common)):
                    common[word] = masks[i, word] & masks[j, word] & ~(bits[i, word] ^ bits[j, word])
                    size += popcount(common[word])
                if size >= MIN_STABLE:
                    remains[i] = False
                    for word in range(len(common)):
                        masks[j, word] = common[word]
                    break
    return remains
