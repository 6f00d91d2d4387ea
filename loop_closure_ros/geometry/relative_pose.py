"""The pose between two calibrated views of the same points: a first guess by RANSAC, then bundle adjustment.

OpenCV's solvers want an image plane, so for a wide lens the guess comes from a virtual pinhole camera in each view.
OpenCV seeds its RANSAC alike on every call, so a result depends on the points alone.
"""

import cv2
import numpy as np

from loop_closure_ros.geometry.bundle_adjustment import MAX_NOISE, MIN_NOISE, Adjustment, Observations, adjust
from loop_closure_ros.geometry.poses import UNMEASURED, Array, Pose, between, inverse, log, make_pose
from loop_closure_ros.geometry.sphere import virtual_pinholes

MIN_POINTS = 10
MIN_RAYS = 6  # The five-point solver needs one more to choose among its solutions.
MIN_DEPTH_SIGMAS = 3.0  # An inverse depth of fewer deviations leaves the point at any distance.
MAX_PNP_ERROR = 0.015  # Radians. Loose, since the points are rough until they are adjusted.
RANSAC_POINTS = 80
RANSAC_ITERATIONS = 100
RANSAC_CONFIDENCE = 0.99
MAX_EPIPOLAR_SIGMAS = 2.0
MIN_PARALLAX = 1.5  # A rotation alone must leave so many times the noise that a full motion leaves.
MIN_OFF_PLANE_SHARE = 0.1
MIN_SHARE_AHEAD = 0.95
TWO_VIEW_WEIGHT = 1.5  # Of the covariance: without depth, no error shows along the epipolar lines.


def has_depth(view: Observations) -> Array:
    return view.inverse_depths[:, 0] > MIN_DEPTH_SIGMAS * view.inverse_depths[:, 1]


def pose_from_depth(a: Observations, b: Observations, same_unit: bool) -> Adjustment | None:
    """The full pose, by PnP on the view that holds more depths. None if neither holds enough, or none fits.

    Unless both views have the `same_unit`, the points that both hold give their ratio. Failing those, it is taken as 1.
    """
    known_a = has_depth(a)
    known_b = has_depth(b)
    both = known_a & known_b
    scale = None
    scale_known = same_unit or both.sum() >= MIN_POINTS
    from_b = known_b.sum() > 1.5 * known_a.sum()
    guess = _pnp(b.select(known_b), a.rays[known_b]) if from_b else _pnp(a.select(known_a), b.rays[known_a])
    if guess is None:
        return None
    T_a_b = guess if from_b else inverse(guess)
    if not same_unit and scale_known:
        if from_b:
            scale = 1 / _scale(b.select(both), a.select(both), guess)
            T_a_b[:3, 3] *= scale
        else:
            scale = _scale(a.select(both), b.select(both), guess)
    if scale_known:
        return adjust(a, b, T_a_b, scale=scale)
    ends = (a.without_depth(), b) if from_b else (a, b.without_depth())
    return adjust(*ends, T_a_b)._replace(scale_variance=UNMEASURED)


def pose_from_rays(a: Observations, b: Observations) -> Adjustment | None:
    """Rotation and bearing: view b at unit distance from a, or at none if there is no parallax."""
    a = a.without_depth()
    b = b.without_depth()
    sigmas = np.hypot(a.sigmas, b.sigmas)
    rotation = rotation_alone(a, b)
    if rotation.noise < MIN_NOISE:
        return rotation
    limit = MAX_EPIPOLAR_SIGMAS * float(np.median(sigmas))
    solutions = [adjust(a, b, inverse(T_b_a)) for T_b_a in _motions(a.rays, b.rays, limit)]
    solutions.sort(key=lambda solution: solution.noise / max(solution.inliers.mean(), 1e-3) ** 2)
    if rotation.noise < min([MAX_NOISE, *(MIN_PARALLAX * solution.noise for solution in solutions)]):
        return rotation
    if not solutions:
        return None
    best, *others = solutions
    covariance = TWO_VIEW_WEIGHT * best.covariance
    for other in others:
        if other.noise < MIN_PARALLAX * best.noise and other.inliers.sum() >= MIN_SHARE_AHEAD * best.inliers.sum():
            doubt = log(between(best.T_a_b, other.T_a_b))
            covariance += np.outer(doubt, doubt)
    return best._replace(covariance=covariance)


def _normalised(rays: Array) -> Array:
    return rays[:, :2] / rays[:, 2:]


def _pnp(view: Observations, rays: Array) -> Pose | None:
    """The transform from the frame of `view` to that of the camera which sees its points along `rays`."""
    chosen, (R_camera_pinhole,) = virtual_pinholes(rays)
    if len(chosen) < MIN_POINTS:
        return None
    chosen = chosen[:RANSAC_POINTS]
    view = view.select(chosen)
    found, turn, shift, inliers = cv2.solvePnPRansac(
        view.rays / view.inverse_depths[:, :1],
        _normalised(rays[chosen] @ R_camera_pinhole),
        np.eye(3),
        np.zeros(4),
        iterationsCount=RANSAC_ITERATIONS,
        reprojectionError=MAX_PNP_ERROR,
        confidence=RANSAC_CONFIDENCE,
        flags=cv2.SOLVEPNP_AP3P,
    )
    if not found or len(inliers) < MIN_POINTS - 2 or not np.isfinite([turn, shift]).all():
        return None
    return make_pose(R_camera_pinhole @ cv2.Rodrigues(turn)[0], R_camera_pinhole @ shift[:, 0])


def _scale(view: Observations, other: Observations, T_other_view: Pose) -> float:
    """The length of the other view's unit in that of `view`, which is also the pose's."""
    points = view.rays / view.inverse_depths[:, :1] @ T_other_view[:3, :3].T + T_other_view[:3, 3]
    return float(np.median(np.linalg.norm(points, axis=1) * other.inverse_depths[:, 0]))


def _motions(a: Array, b: Array, limit: float) -> list[Pose]:
    """Each `T_b_a` that explains the rays. Points on one plane may leave two, which the essential matrix hides."""
    chosen, (R_a_pinhole, R_b_pinhole) = virtual_pinholes(a, b)
    if len(chosen) < MIN_RAYS:
        return []
    a = a[chosen[:RANSAC_POINTS]] @ R_a_pinhole
    b = b[chosen[:RANSAC_POINTS]] @ R_b_pinhole
    points = _normalised(a), _normalised(b)
    homography, on_plane = cv2.findHomography(*points, cv2.RANSAC, 2 * limit, maxIters=RANSAC_ITERATIONS // 4)
    found = []
    if homography is not None and on_plane.mean() > 1 - 3 * MIN_OFF_PLANE_SHARE:
        _, *solutions = cv2.decomposeHomographyMat(homography, np.eye(3))
        for rotation, shift, normal in zip(*solutions, strict=True):
            if np.mean(a[on_plane[:, 0] > 0] @ normal > 0) > MIN_SHARE_AHEAD:
                found.append((rotation, shift[:, 0]))
    if not found or on_plane.mean() < 1 - MIN_OFF_PLANE_SHARE:
        found += _by_essential_matrix(*points, limit)
    return [
        make_pose(R_b_pinhole @ rotation @ R_a_pinhole.T, R_b_pinhole @ shift / np.linalg.norm(shift))
        for rotation, shift in found
        if shift.any()
    ]


def _by_essential_matrix(a: Array, b: Array, limit: float) -> list[tuple[Array, Array]]:
    """The rotation and shift, if any, by the five-point algorithm (Nistér, 2004)."""
    try:
        essential, fitting = cv2.findEssentialMat(
            a, b, np.eye(3), cv2.RANSAC, RANSAC_CONFIDENCE, limit, RANSAC_ITERATIONS
        )
    except cv2.error:  # OpenCV 5 raises on a sample of five points that have not moved at all.
        return []
    if essential is None:
        return []
    _, rotation, shift, *_ = cv2.recoverPose(essential[:3], a, b, np.eye(3), distanceThresh=UNMEASURED, mask=fitting)
    return [(rotation, shift[:, 0])]


def rotation_alone(a: Observations, b: Observations) -> Adjustment:
    """The best pose without a translation."""
    sigmas = np.hypot(a.sigmas, b.sigmas)
    weights = sigmas**-2.0
    for _ in range(2):
        rotation = aligning_rotation(a.rays, b.rays, weights)
        errors = np.linalg.norm(a.rays - b.rays @ rotation.T, axis=1) / sigmas
        weights = sigmas**-2.0 / (1 + errors**2)
    # A small sideways step looks like a turn, up to a residual of about the step times the squared width of the view.
    width = np.mean(np.sum((b.rays - b.rays.mean(axis=0)) ** 2, axis=1)) + 1e-9
    sigma = np.median(errors * sigmas) / (2 * width) + np.median(sigmas) / np.sqrt(len(sigmas) * width)
    return Adjustment(
        T_a_b=make_pose(rotation, np.zeros(3)),
        covariance=np.diag(np.repeat([UNMEASURED, sigma**2], 3)),
        scale=1.0,
        scale_variance=UNMEASURED,
        inliers=errors < 3,
        depth_errors=np.full(len(errors), np.nan),
        inverse_depths_a=a.inverse_depths,
        inverse_depths_b=b.inverse_depths,
        noise=float(np.median(errors)) / 1.177,  # The median of a Rayleigh distribution.
    )


def aligning_rotation(targets: Array, vectors: Array, weights: Array) -> Array:
    """The rotation that takes the vectors nearest to their targets (Kabsch, 1976)."""
    left, _, right = np.linalg.svd((targets * weights[:, None]).T @ vectors)
    left[:, 2] *= np.linalg.det(left @ right)
    return left @ right
