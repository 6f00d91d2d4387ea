from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.cameras import CAMERAS, WIDE_CAMERAS

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry import ray_table
from loop_closure_ros.geometry.bundle_adjustment import Observations
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.lenses import unit
from loop_closure_ros.geometry.poses import angle, between, distance, exp, inverse
from loop_closure_ros.geometry.relative_pose import pose_from_depth, pose_from_rays
from loop_closure_ros.geometry.sphere import epipolar_errors, epipolar_matrix, extent, is_wide

SPHERE = unit(np.random.default_rng(0).normal(size=(4000, 3)))
WITHIN_200_DEGREES = SPHERE[SPHERE[:, 2] > np.cos(np.radians(100))]
each_camera = pytest.mark.parametrize("camera", WIDE_CAMERAS.values(), ids=WIDE_CAMERAS)


@each_camera
def test_directions_come_back_from_their_pixels_and_none_lands_on_another(camera):
    assert camera.rays(camera.project(3 * WITHIN_200_DEGREES)) == pytest.approx(WITHIN_200_DEGREES, abs=1e-4)
    pixels = camera.project(SPHERE)
    inside = (np.abs(pixels - (camera.cx, camera.cy)) < camera.height / 2).all(axis=1)
    assert np.nanmax(np.abs(camera.rays(pixels[inside]) - SPHERE[inside])) < 0.01


@each_camera
def test_the_table_agrees_with_the_lens(camera):
    pixels = camera.project(WITHIN_200_DEGREES).astype(np.float32)
    errors = np.linalg.norm(ray_table.rays(camera, pixels) - WITHIN_200_DEGREES, axis=1) * camera.focal
    assert np.isfinite(errors).mean() > 0.98
    assert np.nanmax(errors) < 0.2


@each_camera
def test_the_focal_length_is_pixels_per_radian(camera):
    assert camera.project(np.array([[1e-3, 0, 1]]))[0, 0] - camera.cx == pytest.approx(1e-3 * camera.focal, rel=1e-3)


def test_the_equidistant_model_is_that_of_opencv():
    camera = WIDE_CAMERAS["equidistant"]
    ahead = SPHERE[SPHERE[:, 2] > 0.05]
    wanted, _ = cv2.fisheye.projectPoints(
        ahead[None], np.zeros(3), np.zeros(3), camera.matrix, np.r_[camera.distortion]
    )
    assert camera.project(ahead) == pytest.approx(wanted[0], abs=1e-3)


def test_the_unified_models_follow_their_papers():
    x, y, z = WITHIN_200_DEGREES.T
    camera = WIDE_CAMERAS["double_sphere"]
    xi, alpha = camera.distortion
    below = alpha * np.sqrt(x**2 + y**2 + (xi + z) ** 2) + (1 - alpha) * (xi + z)
    assert camera.project(WITHIN_200_DEGREES)[:, 0] == pytest.approx(camera.fx * x / below + camera.cx)

    camera = WIDE_CAMERAS["mei"]
    xi, k1, k2, p1, p2 = camera.distortion
    u, v = x / (z + xi), y / (z + xi)
    squared = u**2 + v**2
    distorted = u * (1 + k1 * squared + k2 * squared**2) + 2 * p1 * u * v + p2 * (squared + 2 * u**2)
    assert camera.project(WITHIN_200_DEGREES)[:, 0] == pytest.approx(camera.fx * distorted + camera.cx)


def test_a_panorama_looks_ahead_at_its_centre_and_back_at_its_edges():
    pixels = np.array([[319.5, 159.5], [479.5, 159.5], [-0.5, 159.5], [100, -0.5]])
    wanted = np.array([[0, 0, 1], [1, 0, 0], [0, 0, -1], [0, -1, 0]])
    assert Camera.panorama(640, 320).rays(pixels) == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize(("model", "shape"), [("double_sphere", (0.6, -0.2)), ("eucm", (0.6, 0)), ("mei", (-1,) * 5)])
def test_coefficients_that_describe_no_lens_are_refused(model, shape):
    with pytest.raises(InputError, match=f"'{model}' takes (alpha|beta|xi) from"):
        replace(WIDE_CAMERAS[model], distortion=shape)


def test_only_lenses_that_no_plane_holds_are_wide():
    assert all(map(is_wide, WIDE_CAMERAS.values()))
    assert not any(map(is_wide, CAMERAS.values()))
    whole = extent(WIDE_CAMERAS["equirectangular"])
    assert whole.side**2 == pytest.approx(4 * np.pi, rel=0.01)
    assert whole.centre == pytest.approx(np.zeros(3), abs=1e-6)
    assert 0.85 < extent(CAMERAS["pinhole"]).centre[2] < 1
    assert 0.85 < extent(CAMERAS["negative_fy"]).centre[2] < 1


@pytest.mark.parametrize("seed", range(12))
def test_rays_from_all_round_give_the_pose_at_any_rotation(seed):
    random = np.random.default_rng(seed)
    T_a_b = exp(np.r_[random.normal(0, 0.4, 3), random.normal(0, 2, 3)])
    count, wrong, sigma = 120, 10, 0.002
    in_a = unit(random.normal(size=(count, 3))) * random.uniform(2, 6, (count, 1))
    in_b = in_a @ inverse(T_a_b)[:3, :3].T + inverse(T_a_b)[:3, 3]
    in_b[:wrong] = random.normal(size=(wrong, 3))
    rays_a, rays_b = (unit(unit(points) + random.normal(0, sigma, (count, 3))) for points in (in_a, in_b))
    depths = np.column_stack([1 / np.linalg.norm(in_a, axis=1), np.full(count, 0.003)])
    a = Observations(rays_a, np.full(count, sigma), depths)
    b = a._replace(rays=rays_b).without_depth()

    fitting = epipolar_errors(epipolar_matrix(rays_a, rays_b, 4 * sigma, 60), rays_a, rays_b) < 4 * sigma
    assert fitting[wrong:].mean() > 0.95
    assert fitting[:wrong].sum() <= 2
    error = between(T_a_b, pose_from_depth(a, b, same_unit=True).T_a_b)
    assert distance(error) < 0.02 and angle(error) < 0.005
    found = pose_from_rays(a, b).T_a_b
    assert angle(between(T_a_b, found)) < 0.005
    assert found[:3, 3] @ T_a_b[:3, 3] / distance(T_a_b) > 0.99
