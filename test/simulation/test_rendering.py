from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.cameras import CAMERAS, WIDE_CAMERAS

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import between, exp
from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.raycast import SKY
from loop_closure_ros.simulation.recording import CAMERA
from loop_closure_ros.simulation.routes import laps, mount
from loop_closure_ros.simulation.scene import Panel, Scene


def moved(pose, points):
    return points @ pose[:3, :3].T + pose[:3, 3]


def centroid(weights):
    moments = cv2.moments(weights)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"]


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_painted_dots_and_outlines_land_where_the_camera_projects_them(camera):
    random = np.random.default_rng(0)
    texture = np.zeros((640, 640), np.uint8)
    texture[179:205, 435:461] = 255
    painted = Scene([Panel((-1, -1, 0), (2, 0, 0), (0, 2, 0), texture)])
    cut_out = Scene([Panel((0.36, -0.44, 0), (0.08, 0, 0), (0, 0.08, 0), np.zeros((1, 1), np.uint8))])
    errors = []
    for _ in range(10):
        T_world_camera = exp(np.r_[random.uniform(-0.3, 0.3, 2), -2.5, random.uniform(-0.15, 0.15, 3)])
        expected = camera.project(moved(np.linalg.inv(T_world_camera), np.array([[0.4, -0.4, 0]])))[0]
        left, top = expected.astype(int) - 12
        window = np.s_[top : top + 25, left : left + 25]
        dot, square = (scene.render(camera, T_world_camera)[0][window] for scene in (painted, cut_out))
        errors += [centroid(weights) + np.array([left, top]) - expected for weights in (dot, SKY - square)]
    assert np.abs(errors).max() < 1 / 8
    assert np.sqrt(np.mean(np.square(errors))) < 0.04


@pytest.mark.parametrize("camera", WIDE_CAMERAS.values(), ids=WIDE_CAMERAS)
def test_a_wide_lens_sees_in_each_direction_what_a_pinhole_turned_that_way_sees(camera):
    pose = laps()[10] @ mount()
    image, depth = hall().render(camera, pose)
    pinhole = Camera(80, 80, camera.focal, camera.focal, 39.5, 39.5)
    rays = pinhole.rays(np.mgrid[:80, :80][::-1].reshape(2, -1).T)
    for turn in np.radians([[0, 0, 0], [0, 90, 0], [0, -60, 20], [-85, 0, 0]]):
        T_camera_pinhole = exp(np.r_[0, 0, 0, turn])
        wanted, wanted_depth = (each.ravel() for each in hall().render(pinhole, pose @ T_camera_pinhole))
        turned = moved(T_camera_pinhole, rays)
        there = camera.project(turned).astype(np.float32)[None]
        seen, seen_depth = (cv2.remap(values, there, None, cv2.INTER_LINEAR)[0] for values in (image, depth))
        assert np.median(np.abs(seen - wanted)[seen > 0]) < 6
        ratios = seen_depth / camera.depth_per_range(turned) * rays[:, 2] / wanted_depth
        assert np.nanmedian(np.abs(ratios - 1)) < 0.002


@pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)
def test_depth_and_poses_carry_one_view_onto_another(camera):
    first, second = (laps()[index] @ mount() for index in (10, 151))
    (image, depth), (other, other_depth) = (hall().render(camera, pose) for pose in (first, second))
    pixels = np.random.default_rng(0).integers(0, (camera.width, camera.height), (3000, 2))
    rays, at = camera.rays(pixels), (pixels[:, 1], pixels[:, 0])
    points = moved(between(second, first), rays / rays[:, 2:] * depth[at][:, None])
    there = camera.project(points).astype(np.float32)[None]
    seen_depth, seen = (cv2.remap(values, there, None, cv2.INTER_LINEAR)[0] for values in (other_depth, other))
    shared = seen_depth > 0
    assert shared.mean() > 0.6
    assert np.median(np.abs(seen_depth - points[:, 2])[shared]) < 0.002
    assert np.median(np.abs(seen - image[at])[shared]) < 3


def test_a_distant_view_is_the_average_of_a_finer_one():
    pose = laps()[40] @ mount()
    coarse = hall().render(CAMERA.resized(160, 120), pose)[0]
    reduced = cv2.resize(hall().render(CAMERA, pose)[0], (160, 120), interpolation=cv2.INTER_AREA)
    assert np.abs(coarse - cv2.GaussianBlur(reduced, (3, 3), 0.7)).mean() < 3


def test_panels_behind_the_camera_or_edge_on_are_not_drawn():
    black = np.zeros((4, 4), np.uint8)
    scene = Scene([Panel((-1, -1, -1), (2, 0, 0), (0, 2, 0), black), Panel((0, -1, -1), (0, 0, 5), (0, 2, 0), black)])
    image, depth = scene.render(replace(CAMERA, width=37, height=21, cx=18, cy=10), np.eye(4))
    assert image.shape == depth.shape == (21, 37)
    assert np.allclose(image, SKY)
    assert not depth.any()
