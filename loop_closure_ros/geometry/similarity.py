"""Similarity transforms, Sim(3), with their covariances (Strasdat, Montiel and Davison, 2010).

`S_a_b` is the 4 x 4 matrix [[s R, t], [0, 1]]: frame b's pose in a, where b's unit of length is s of a's. A covariance
is 7 x 7, in the order `x y z rx ry rz log(s)`, and perturbs the transform on its right, so in b's unit.
"""

import numpy as np

from loop_closure_ros.compiled import compiled
from loop_closure_ros.geometry.poses import Array, Pose

MIN_SCALE_VARIANCE = 1e-10


def from_pose(T_a_b: Pose, covariance: Array, scale: float = 1.0, scale_variance: float = 0.0) -> tuple[Array, Array]:
    """From a rigid transform whose lengths, and those of its covariance, are in a's unit."""
    S_a_b = T_a_b.copy()
    S_a_b[:3, :3] *= scale
    full = np.zeros((7, 7))
    full[:6, :6] = covariance
    full[:3] /= scale
    full[:, :3] /= scale
    full[6, 6] = max(scale_variance, MIN_SCALE_VARIANCE)
    return S_a_b, full


def to_pose(S_a_b: Array, covariance: Array) -> tuple[Pose, Array]:
    """The rigid transform and its covariance, in a's unit."""
    units = np.array([scale_of(S_a_b), 1.0]).repeat(3)
    return rigid(S_a_b), covariance[:6, :6] * np.outer(units, units)


@compiled
def scale_of(S_a_b: Array) -> float:
    return np.sqrt(S_a_b[0, 0] ** 2 + S_a_b[1, 0] ** 2 + S_a_b[2, 0] ** 2)


@compiled
def rigid(S_a_b: Array) -> Pose:
    T_a_b = S_a_b.copy()
    T_a_b[:3, :3] /= scale_of(S_a_b)
    return T_a_b


@compiled
def inverted(S_a_b: Array) -> Array:
    S_b_a = np.eye(4)
    squared_scale = scale_of(S_a_b) ** 2
    for i in range(3):
        for j in range(3):
            S_b_a[i, j] = S_a_b[j, i] / squared_scale
            S_b_a[i, 3] -= S_b_a[i, j] * S_a_b[j, 3]
    return S_b_a


@compiled
def adjoint(S_a_b: Array) -> Array:
    """The 7 x 7 matrix that takes a perturbation in frame b to frame a."""
    result = np.zeros((7, 7))
    scale = scale_of(S_a_b)
    for i in range(3):
        after, before = (i + 1) % 3, (i + 2) % 3
        for j in range(3):
            result[i, j] = S_a_b[i, j]
            result[3 + i, 3 + j] = S_a_b[i, j] / scale
            result[i, 3 + j] = (S_a_b[after, 3] * S_a_b[before, j] - S_a_b[before, 3] * S_a_b[after, j]) / scale
        result[i, 6] = -S_a_b[i, 3]
    result[6, 6] = 1
    return result


@compiled
def difference(S_from: Array, S_to: Array) -> Array:
    """The perturbation that takes one transform to the other."""
    S = inverted(S_from) @ S_to
    scale = scale_of(S)
    sines = np.array([S[2, 1] - S[1, 2], S[0, 2] - S[2, 0], S[1, 0] - S[0, 1]]) / (2 * scale)
    sine = np.sqrt((sines**2).sum())
    cosine = ((S[0, 0] + S[1, 1] + S[2, 2]) / scale - 1) / 2
    result = np.empty(7)
    result[:3] = S[:3, 3]
    result[3:6] = sines * np.arctan2(sine, cosine) / max(sine, 1e-300)
    if cosine < 0 and sine < 1e-6:  # At half a turn, the sines lose the axis.
        column = np.argmax(np.diag(S)[:3])
        axis = S[:3, column] / scale
        axis[column] += 1
        result[3:6] = np.pi * axis / np.sqrt((axis**2).sum())
    result[6] = np.log(scale)
    return result


@compiled
def perturbed(S_a_b: Array, change: Array) -> Array:
    """The inverse of `difference`, by Rodrigues's formula."""
    x, y, z = change[3], change[4], change[5]
    angle = max(np.sqrt(x * x + y * y + z * z), 1e-12)
    K = np.array([[0.0, -z, y], [z, 0.0, -x], [-y, x, 0.0]]) / angle
    step = np.eye(4)
    step[:3, :3] = np.exp(change[6]) * (np.eye(3) + np.sin(angle) * K + (1 - np.cos(angle)) * (K @ K))
    step[:3, 3] = change[:3]
    return S_a_b @ step


@compiled
def composed(S_a_b: Array, covariance_b: Array, S_b_c: Array, covariance_c: Array) -> tuple[Array, Array]:
    """`S_a_c` and its covariance, from independent parts."""
    jacobian = adjoint(inverted(S_b_c))
    return S_a_b @ S_b_c, jacobian @ covariance_b @ jacobian.T + covariance_c


@compiled
def reversed_(S_a_b: Array, covariance: Array) -> tuple[Array, Array]:
    """`S_b_a` and its covariance."""
    jacobian = adjoint(S_a_b)
    return inverted(S_a_b), jacobian @ covariance @ jacobian.T


@compiled
def fused(S_one: Array, covariance_one: Array, S_other: Array, covariance_other: Array) -> tuple[Array, Array]:
    """The best estimate from two independent measurements of one transform."""
    gain = covariance_one @ np.linalg.inv(covariance_one + covariance_other)
    rest = np.eye(7) - gain
    covariance = rest @ covariance_one @ rest.T + gain @ covariance_other @ gain.T  # Joseph's form stays definite.
    return perturbed(S_one, gain @ difference(S_one, S_other)), covariance
