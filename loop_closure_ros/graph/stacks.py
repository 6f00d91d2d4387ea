"""Rigid transforms in stacks (N, 4, 4), and small changes to them.

Inside the graph a change is `x y z rx ry rz` along the map's axes, and turns a pose about its own position. Leaving
out rows then leaves out tilt or height exactly.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from loop_closure_ros.geometry.poses import Array, Pose

FREE_AXES = {6: np.arange(6), 4: np.array([0, 1, 2, 5]), 3: np.array([0, 1, 5])}  # By degrees of freedom.
CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(3, 9)  # Takes a vector to minus its cross-product matrix.


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def diagonals(values: Array) -> Array:
    return values[..., None] * np.eye(values.shape[-1])


def carried(jacobians: Array, covariances: Array) -> Array:
    """The covariances after a linear map."""
    return jacobians @ covariances @ transposed(jacobians)


def restricted(matrices: Array, axes: Array) -> Array:
    return matrices if len(axes) == 6 else matrices[..., axes[:, None], axes]


def definite(covariances: Array) -> Array:
    """Rounding must not make them singular, however long the levers that carried them."""
    return covariances * (1 + 1e-12 * np.eye(covariances.shape[-1]))


def chi_squared(errors: Array, covariances: Array) -> Array:
    return np.einsum("...i,...i->...", errors, np.linalg.solve(definite(covariances), errors[..., None])[..., 0])


def inverses(poses: Array) -> Array:
    result = poses.copy()
    result[:, :3, :3] = transposed(poses[:, :3, :3])
    result[:, :3, 3] = -times(result[:, :3, :3], poses[:, :3, 3])
    return result


def rotation_vectors(rotations: Array) -> Array:
    sines = (rotations - transposed(rotations))[:, [2, 0, 1], [1, 2, 0]] / 2
    angles = np.arctan2(lengths(sines), (np.einsum("nii->n", rotations) - 1) / 2)
    vectors = sines / np.sinc(angles / np.pi)[:, None]
    if (wide := angles > 3).any():  # Near half a turn the sines lose the axis. SciPy is too slow for the rest.
        vectors[wide] = Rotation.from_matrix(rotations[wide]).as_rotvec()
    return vectors


def differences(poses: Array, references: Array) -> Array:
    """The changes (N, 6) that take `references` to `poses`."""
    turns = rotation_vectors(poses[:, :3, :3] @ transposed(references[:, :3, :3]))
    return np.concatenate([poses[:, :3, 3] - references[:, :3, 3], turns], axis=1)


def shifted(poses: Array, changes: Array) -> Array:
    result = poses.copy()
    result[:, :3, :3] = Rotation.from_rotvec(changes[:, 3:]).as_matrix() @ poses[:, :3, :3]
    result[:, :3, 3] += changes[:, :3]
    return result


def levers(offsets: Array) -> Array:
    """Matrices (..., 6, 6) that take the change of a pose to that of another, rigidly attached at `offsets`."""
    result = np.zeros((*offsets.shape[:-1], 6, 6))
    result[...] = np.eye(6)
    result[..., :3, 3:] = (offsets @ CROSS).reshape(*offsets.shape, 3)
    return result


def to_map_axes(poses: Array) -> Array:
    """Matrices (..., 6, 6) that take a perturbation on the right of a pose to the map's axes."""
    result = np.zeros((*poses.shape[:-2], 6, 6))
    result[..., :3, :3] = result[..., 3:, 3:] = poses[..., :3, :3]
    return result


def alignment(source: Pose, target: Pose, axes: Array) -> Pose:
    """The transform with only the free `axes` that brings `source` nearest to `target`."""
    transform = np.eye(4)
    rotation = target[:3, :3] @ source[:3, :3].T
    if len(axes) < 6:
        yaw = np.arctan2(rotation[1, 0] - rotation[0, 1], rotation[0, 0] + rotation[1, 1])
        rotation = Rotation.from_rotvec([0, 0, yaw]).as_matrix()
    transform[:3, :3] = Rotation.from_matrix(rotation).as_matrix()  # Rounding must not build up over many alignments.
    moving = axes[axes < 3]
    transform[moving, 3] = (target[:3, 3] - transform[:3, :3] @ source[:3, 3])[moving]
    return transform
