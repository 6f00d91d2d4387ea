"""Out and back through lenses that see beyond 180 degrees. `pytest -s` prints the figures."""

import os
from dataclasses import replace

import numpy as np
import pytest
from support.cameras import WIDE_CAMERAS
from support.scenes import LAP, RECTIFIED, run, small, spliced, with_pixels
from support.sites import TURN, hotel, via, warehouse

from loop_closure_ros.cli.main import main
from loop_closure_ros.cli.simulate import CAMERAS
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.records.inputs import Frame
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.simulation.buildings import hall
from loop_closure_ros.simulation.recording import CAMERA
from loop_closure_ros.simulation.routes import laps, mount, standing

SEED = int(os.environ.get("SCENE_SEED", 0))
PANORAMA = WIDE_CAMERAS["equirectangular"]
UPWARDS = -np.pi / 2


def out_and_back(site, degrees, seed, **changes):
    """The simulation, and the frames of the way back, on which the body is turned by so much.

    Those frames are left out whose place is among the `search.skip_recent` newest keyframes.
    """
    random = np.random.default_rng(SEED + seed)
    out = via((-1, 0.12), (13, 0.12))
    back = via((-1, -0.12), (12.9, -0.12))[::-1]
    if site == "hall":
        scene = hall(SEED + seed)
        out = laps(0.8, LAP)
        back = laps(0.8, LAP, start=1)[::-1]
    elif site == "warehouse":
        scene, _ = warehouse(random, aisles=2, length=12, unique=0.3)
    else:
        scene, _ = hotel(random, length=14, unique=0.3)
    heading = np.radians(degrees)
    turn = [out[-1] @ standing(0, 0, angle) for angle in np.linspace(0, heading, 1 + round(abs(heading) / TURN))[1:-1]]
    route = out + turn + [pose @ standing(0, 0, heading) for pose in back]
    recent = (Config().search.skip_recent - len(turn)) // 2
    return small(seed, scene=scene, route=route, **changes), range(len(route) - len(back) + recent, len(route))


def in_image_circle(simulation):
    """Beyond 100 degrees from the axis, the image is black."""
    camera = simulation.scenario.camera
    rays = camera.rays(np.mgrid[: camera.height, : camera.width][::-1].reshape(2, -1).T)
    lit = (rays[:, 2] > np.cos(np.radians(100))).reshape(camera.height, camera.width)
    return with_pixels(simulation, lambda _, pixels: replace(pixels, image=pixels.image * lit))


def assert_closes(outcome, frames, share=0.9):
    closed = {loop.query.frame for loop in outcome.standing if loop.kind is Kind.METRIC}.intersection(frames)
    errors = np.array([outcome.error(loop) for loop in outcome.metric]).reshape(-1, 2, 3)
    metres, radians = np.linalg.norm(errors, axis=2).max(axis=0)
    print(f"\n{len(closed)} of {len(frames)} closed, off by at most {metres:.3f} m and {np.degrees(radians):.2f} deg")
    outcome.assert_closes(frames, share, metres=0.05, degrees=0.5)
    assert metres < 0.3 and np.degrees(radians) < 3
    assert not outcome.pipeline.place.findings


@pytest.mark.parametrize(
    ("site", "degrees", "changes"),
    [
        ("hall", 180, {}),
        ("warehouse", 180, {}),
        ("hotel", 90, {}),
        ("hall", -130, {"T_body_camera": mount(pitch=0.6)}),
        ("hall", 180, {"depth": True, "drift": None}),
    ],
    ids=["hall", "warehouse", "hotel_sideways", "tilted", "depth_alone"],
)
def test_a_panorama_closes_the_way_back_at_any_heading(site, degrees, changes):
    simulation, frames = out_and_back(site, degrees, seed=1, camera=PANORAMA, **changes)
    assert_closes(run(simulation), frames)


@pytest.mark.parametrize(("lens", "site", "degrees"), [("double_sphere", "hall", 180), ("equidistant", "hotel", 100)])
def test_a_fisheye_that_looks_up_does_so_too(lens, site, degrees):
    changes = {"camera": WIDE_CAMERAS[lens], "T_body_camera": mount(pitch=UPWARDS)}
    simulation, frames = out_and_back(site, degrees, seed=2, **changes)
    assert_closes(run(simulation, in_image_circle(simulation)), frames)


def test_a_fisheye_that_looks_ahead_closes_at_a_right_angle():
    simulation, frames = out_and_back("hall", 90, seed=3, camera=WIDE_CAMERAS["mei"])
    assert_closes(run(simulation, in_image_circle(simulation)), frames, share=0.7)


def test_a_pinhole_camera_finds_itself_among_panoramas():
    simulation, frames = out_and_back("hall", 180, seed=4, camera=PANORAMA.resized(1024, 512))
    narrow, _ = out_and_back("hall", 180, seed=4, camera=CAMERA)
    assert_closes(run(simulation, spliced(simulation, narrow, frames[0] - 15)), frames, share=0.8)


def test_a_pair_of_fisheyes_gives_the_scale_without_odometry():
    run(small(camera=WIDE_CAMERAS["eucm"], T_camera_right=RECTIFIED, drift=None)).assert_closes()


def test_a_panorama_takes_no_aisle_for_its_twin_from_either_end():
    scene, route = warehouse(np.random.default_rng(SEED), aisles=2, length=8, unique=0)
    outcome = run(small(scene=scene, route=route, camera=PANORAMA))
    outcome.assert_nothing_wrong()
    assert not outcome.misplaced()
    assert len(outcome.metric) >= 20
    assert outcome.pipeline.counts["place"]["rejected.gate"] > 20


def test_turning_on_the_spot_brings_a_panorama_to_no_earlier_place():
    route = [standing(4.6, 0, heading) for heading in np.arange(45) * TURN]
    outcome = run(small(route=route, camera=PANORAMA, T_body_camera=mount(ahead=0)), **{"search.skip_recent": 5})
    assert len(outcome.pipeline.keyframes) == len(route)
    assert not outcome.loops


@pytest.mark.parametrize("lens", CAMERAS)
def test_a_simulated_bag_keeps_its_lens(tmp_path, lens):
    assert main(["simulate", str(tmp_path / "bag"), "--lens", lens, "--laps", "0.015"]) == 0
    frames = [event for event in open_recording(tmp_path / "bag").events() if isinstance(event, Frame)]
    assert {frame.camera for frame in frames} == {CAMERAS[lens]}
    assert frames[0].load().image.std() > 20
