"""Look-alikes that only the odometry, or later evidence, can tell apart."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from support.faults import PlanarDrift, pushed
from support.scenes import LAP, SMALL, run, small, with_pixels
from support.sites import via, warehouse

from loop_closure_ros.geometry.poses import between, distance, make_pose
from loop_closure_ros.simulation.buildings import box, wall
from loop_closure_ros.simulation.routes import laps, mount
from loop_closure_ros.simulation.scene import Scene

DAY = 86_400 * 10**9


def end_error(outcome, origin):
    """Of the last pose, in a map that began at the true pose `origin`."""
    return distance(between(outcome.pipeline.trajectory()[1][-1], between(origin, outcome.simulation.truth[-1])))


def test_identical_aisles_are_told_apart_and_the_first_is_closed():
    scene, route = warehouse(np.random.default_rng(3), aisles=4, length=12, unique=0)
    outcome = run(small(scene=scene, route=route, drift=PlanarDrift(turn=0.0005)))
    assert not outcome.misplaced()
    assert not outcome.pipeline.retracted
    assert len(outcome.metric) >= 20
    assert outcome.pipeline.counts["place"]["rejected.gate"] > 20


@pytest.mark.parametrize("bare_lift", [True, False])
def test_a_floor_is_not_taken_for_its_twin_below(bare_lift):
    """A lift whose walls have texture shows the camera standing still."""
    lap, ride = laps(1, LAP), 12
    seen = small(route=lap + [lap[-1]] * ride + laps(0.4, LAP, start=1))
    heights = np.clip((np.arange(seen.frames) - len(lap)) / ride, 0, 1) * 3.5
    odometry = [make_pose(np.eye(3), [0, 0, z]) @ pose for z, pose in zip(heights, seen.odometry, strict=True)]

    def in_the_lift(index, pixels):
        return (
            replace(pixels, image=np.full_like(pixels.image, 80))
            if bare_lift and 0 <= index - len(lap) < ride
            else pixels
        )

    outcome = run(seen, with_pixels(replace(seen, odometry=odometry), in_the_lift), **{"keyframes.keep_all": True})
    assert not [loop for loop in outcome.loops if loop.match.frame < len(lap) <= loop.query.frame - ride]
    assert outcome.pipeline.counts["place"]["rejected.gate"] > 5


def test_a_join_at_a_copied_poster_is_undone(tmp_path):
    posters = [wall((x, 1.98), (x + 2.2, 1.98), 77, (0, 2)) for x in (1, 25)]
    site = {
        "scene": Scene(box((-3, -2, 0), (32, 2, 3), seed=3) + posters),
        "drift": PlanarDrift(turn=0.001),
        "T_body_camera": mount(pitch=0, yaw=np.pi / 2),
    }
    stored = {"map.path": str(tmp_path / "map.db")}
    first = small(route=via((0, 0), (14, 0)), **site)
    run(first, **stored)
    second = run(small(1, route=via((5, 0.1), (29, 0.1))[::-1], start=first.stamps[0] + DAY, **site), **stored)
    errors = [
        distance(between(loop.T_match_query, between(first.truth[loop.match.frame], second.simulation.truth[query])))
        for loop in second.standing
        if loop in second.metric and (query := loop.query.frame)
    ]
    assert len(errors) >= 10
    assert max(errors) < 0.5
    assert end_error(second, first.truth[0]) < 0.5


def test_a_push_on_the_second_day_spares_the_first_days_map(tmp_path):
    stored = {"map.path": str(tmp_path / "map.db")}
    monday = small(route=laps(1.4, 80), drift=PlanarDrift(turn=0.005))
    run(monday, **stored)
    lap = laps(1, 80, start=0.3)
    tuesday = small(1, route=lap[:15] + lap[22:60], drift=PlanarDrift(turn=0.005), start=monday.stamps[0] + DAY)
    outcome = run(pushed(tuesday, 15), **stored)
    assert not [loop for loop in outcome.pipeline.retracted if loop not in {each.id for each in outcome.loops}]
    assert end_error(outcome, monday.truth[0]) < 0.2


def test_dots_that_travel_with_the_camera_close_no_loop():
    """An infrared projector's dots shift a little with the depth of what they fall on."""
    simulation = small(drift=None, depth=True, max_depth=100)
    dots = cv2.GaussianBlur((np.random.default_rng(5).random((240, 320)) < 0.015).astype(np.float32), (0, 0), 0.8)
    rows, columns = np.indices(dots.shape, dtype=np.float32)

    def lit(_, pixels):
        depth = np.maximum(pixels.depth, 0.4).astype(np.float32)
        seen = cv2.remap(dots, columns - np.float32(0.03 * SMALL.fx) / depth, rows, cv2.INTER_LINEAR)
        image = 0.6 * pixels.image + seen * np.minimum(550, 2200 / depth**2)
        return replace(pixels, image=image.clip(0, 255).astype(np.uint8), depth=None)

    outcome = run(simulation, with_pixels(simulation, lit))
    assert len(outcome.loops) >= 5
    assert max(distance(outcome.true_pose(loop)) for loop in outcome.loops) < 4


@pytest.mark.parametrize("drift", [PlanarDrift(), None], ids=["odometry", "images_only"])
def test_a_slow_robot_closes_the_lap_and_not_its_own_trail(drift):
    frames = 320
    outcome = run(small(route=laps(1.1, frames), drift=drift), **{"keyframes.keep_all": True})
    gaps = np.array([loop.query.frame - loop.match.frame for loop in outcome.loops])
    assert (gaps > 0.7 * frames).sum() >= 25
    assert not (gaps < 45).any()


def test_a_redecorated_corridor_is_kept(tmp_path):
    sizes = []
    for day in range(2):
        room = (-2, -1.2, 0), (14, 1.2, 2.6)
        hangings = [
            wall((x, y), (x + 1.1, y), 40 * day + x + 20 * (y > 0), (0, 2.6))
            for x in range(0, 14, 2)
            for y in (-1.18, 1.18)
        ]
        scene = Scene(box(*room, seed=4)[:4] + box(*room, seed=20 + day)[4:] + hangings)
        simulation = small(day, scene=scene, route=via((0, 0), (11, 0)), start=(20_000 + day) * DAY)
        sizes.append(len(run(simulation, **{"map.path": str(tmp_path / "map.db")}).pipeline.place.map))
    assert sizes[1] >= 1.5 * sizes[0]
