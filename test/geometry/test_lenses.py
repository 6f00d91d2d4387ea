import numpy as np
import pytest
from support.cameras import CAMERAS

from loop_closure_ros.geometry import ray_table

PIXELS = np.random.default_rng(0).uniform(0, (319, 239), (500, 2)).astype(np.float32)
each_camera = pytest.mark.parametrize("camera", CAMERAS.values(), ids=CAMERAS)


@each_camera
def test_rays_project_back_to_their_pixels(camera):
    assert camera.project(3 * camera.rays(PIXELS)) == pytest.approx(PIXELS, abs=0.01)


@each_camera
def test_the_table_agrees_with_the_lens_to_a_tenth_of_a_pixel(camera):
    assert camera.project(ray_table.rays(camera, PIXELS)) == pytest.approx(PIXELS, abs=0.1)


def test_the_table_has_no_ray_outside_the_image():
    outside = np.float32([[-3, 5], [5, 260], [np.nan, 5], [1e30, 5]])
    assert np.isnan(ray_table.rays(CAMERAS["pinhole"], outside)).all()


@each_camera
def test_a_resized_camera_sees_the_same_rays(camera):
    assert camera.resized(640, 480).rays(2 * PIXELS + 0.5) == pytest.approx(camera.rays(PIXELS), abs=1e-5)
