from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.scenes import LAP, REVISITS, SMALL, run, small, spliced, with_frames, with_pixels

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.records.inputs import Pixels
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.recording import CAMERA
from loop_closure_ros.simulation.routes import laps
from loop_closure_ros.simulation.textures import collage

KEEP_ALL = {"keyframes.keep_all": True}
BLACK, WHITE = (np.full((240, 320), grey, np.uint8) for grey in (0, 255))
ONE_CORNER = cv2.rectangle(BLACK.copy(), (160, 120), (320, 240), 255, -1)
DARK_NOISE = np.random.default_rng(0).poisson(3, (240, 320)).astype(np.uint8)  # A sensor's fixed pattern.


def with_bonnet(pixels, rows=80, shake=0):
    """Cover the bottom of the image with a richly textured part of the robot."""
    bonnet = cv2.resize(collage(6, 2, seed=77), (340, rows + 10), interpolation=cv2.INTER_AREA)
    image = pixels.image.copy()
    image[-rows:] = bonnet[shake : shake + rows, shake : shake + 320]
    return replace(pixels, image=image)


@pytest.mark.parametrize("parameters", [{}, KEEP_ALL], ids=["defaults", "keep_all"])
def test_blank_frames_close_no_loop_and_stop_none(parameters):
    """The same blank frames come at two places, first of all and later for 30 frames on end."""
    blanks = dict(enumerate([WHITE, BLACK, BLACK, ONE_CORNER, ONE_CORNER, DARK_NOISE, DARK_NOISE]))
    blanks |= dict(enumerate([BLACK] * 30 + [WHITE, ONE_CORNER, ONE_CORNER, DARK_NOISE, DARK_NOISE], start=45))
    simulation = small(route=laps(1.3, 90))
    outcome = run(simulation, with_pixels(simulation, lambda k, seen: Pixels(blanks.get(k, seen.image))), **parameters)
    assert not [loop.id for loop in outcome.loops if {loop.query.frame, loop.match.frame} & set(blanks)]
    outcome.assert_closes(range(98, 117))


@pytest.mark.parametrize(
    "camera",
    [CAMERA.resized(512, 384), Camera(424, 240, 200, 200, 215, 117, "plumb_bob", (-0.2, 0.04, 0, 0, 0))],
    ids=["resolution", "lens"],
)
def test_loops_close_across_a_change_of_camera(camera):
    simulation = small()
    run(simulation, spliced(simulation, small(camera=camera), 40)).assert_closes()


def test_loops_close_across_a_change_of_exposure():
    def dimmed(index, pixels):
        return pixels if index < 40 else Pixels((70 * (pixels.image / 255) ** 1.5).astype(np.uint8))

    simulation = small()
    run(simulation, with_pixels(simulation, dimmed)).assert_closes()


def test_160_by_120_works_with_the_defaults():
    run(small(camera=CAMERA.resized(160, 120))).assert_closes(share=0.5, metres=0.15, degrees=1.5)


def test_4k_works_with_the_defaults_at_a_bounded_working_size():
    simulation, size = small(camera=Camera(640, 360, 420, 420, 319.5, 179.5)), (3840, 2160)

    def enlarged(_, frame):
        return replace(
            frame, camera=frame.camera.resized(*size), load=lambda: Pixels(cv2.resize(frame.load().image, size))
        )

    sizes = set()
    outcome = run(simulation, with_frames(simulation, enlarged), lambda prepared, *_: sizes.add(prepared.view.size))
    outcome.assert_closes()
    assert max(width * height for width, height in sizes) <= 1280 * 960


@pytest.mark.parametrize("odometry", [True, False], ids=["odometry", "images_only"])
def test_a_bonnet_and_an_overlay_earn_no_credit(odometry):
    def covered(index, pixels):
        image = with_bonnet(pixels).image
        cv2.rectangle(image, (0, 20), (320, 62), 0, -1)
        return Pixels(cv2.putText(image, f"CAM 2 REC 09:41:{index:02d}", (22, 52), cv2.FONT_HERSHEY_PLAIN, 1.6, 255, 2))

    simulation = small() if odometry else small(drift=None)
    outcome = run(simulation, with_pixels(simulation, covered))
    outcome.assert_closes(share=0.5 if odometry else 0.25, kind=Kind.METRIC if odometry else Kind.DIRECTION)
    assert len(outcome.loops) >= REVISITS  # The strip that is left often gives a place, but no direction.


def test_a_shaking_bonnet_closes_no_false_loop():
    simulation = small(drift=None)
    events = with_pixels(simulation, lambda index, pixels: with_bonnet(pixels, shake=index * 7 % 5))
    run(simulation, events, **KEEP_ALL).assert_nothing_wrong()


@pytest.mark.parametrize("size", [(320, 240), (640, 480)], ids=["same_size", "other_size"])
def test_the_mask_keeps_features_off_a_part_of_the_image(tmp_path, size):
    mask = WHITE.copy()
    mask[:, :110] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST))
    leftmost = []

    def observe(prepared, *_):
        leftmost.append(prepared.view.features.pixels[:, 0].min() * SMALL.width / prepared.view.size[0])

    run(small(), None, observe, **{"features.mask": str(tmp_path / "mask.png")}).assert_closes(share=0.5)
    assert len(leftmost) == LAP + REVISITS
    assert 108 < min(leftmost) < 130
