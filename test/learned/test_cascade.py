"""The learned preset in the simulator, with a night in which ORB's features do not match."""

import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.maps import digest
from support.night import at_night
from support.scenes import LAP, REVISITS, run, small, with_pixels

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.features.fixed import FixedFeatures
from loop_closure_ros.features.matching import match
from loop_closure_ros.geometry.poses import angle, between, distance
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.other_features import OtherFeatures
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.simulation.routes import laps

pytest.importorskip("torch", reason="needs the extra `learned`")

LEARNED = {"features.fallback": "edgepoint2", "keyframes.keep_all": True}
KIND = "edgepoint2-L64"


def with_learned_features(path):
    with MapFile(path, read_only=True) as stored:
        return sum(stored.has_features(pose.view_id, KIND) for pose in stored.poses())


@pytest.fixture(scope="module")
def day():
    return small(route=laps(0.5, LAP))


@pytest.fixture(scope="module")
def day_map(day, tmp_path_factory):
    """Made with the defaults."""
    path = tmp_path_factory.mktemp("day") / "day.db"
    run(day, **{"map.path": str(path), "keyframes.keep_all": True})
    return path


def test_by_day_the_network_hardly_runs():
    outcome = run(small(), **LEARNED)
    assert len(outcome.loops) >= REVISITS
    assert outcome.pipeline.place.counts["fallbacks"] <= LAP // 4


@pytest.mark.parametrize("sensor", [{}, {"depth": True}], ids=["mono", "rgbd"])
def test_night_gives_metric_loops_that_their_covariance_covers(sensor):
    simulation = small(**sensor)
    outcome = run(simulation, at_night(simulation, LAP - 8), **LEARNED)
    assert outcome.pipeline.place.counts["fallbacks"] >= REVISITS // 2
    assert len(outcome.metric) >= REVISITS // 2
    assert not outcome.misplaced()
    for loop in outcome.metric:
        error = between(outcome.true_pose(loop), loop.T_match_query)
        assert distance(error) < 4 * np.sqrt(loop.covariance[:3, :3].trace())
        assert angle(error) < 4 * np.sqrt(loop.covariance[3:, 3:].trace())
    assert not any("light" in finding for finding in outcome.pipeline.place.findings.values())


@pytest.mark.parametrize("dark", [False, True])
def test_the_defaults_name_the_preset_once_the_light_has_changed(dark):
    simulation = small(route=laps(1.5, LAP))

    def relit(index, pixels):
        return replace(pixels, image=255 - pixels.image) if dark and index >= LAP - 8 else pixels

    outcome = run(simulation, with_pixels(simulation, relit), **{"keyframes.keep_all": True})
    assert any("-c learned" in finding for finding in outcome.pipeline.place.findings.values()) == dark


@pytest.mark.parametrize("read_only", [False, True])
def test_a_default_map_serves_at_night_and_keeps_the_features_if_it_can(day, day_map, tmp_path, read_only):
    path = shutil.copyfile(day_map, tmp_path / "map.db")
    night = small(1, route=day.scenario.route[8:20])
    outcome = run(night, at_night(night), **LEARNED, **{"map.path": str(path), "map.read_only": read_only})
    assert len(outcome.loops) >= 8
    assert all(abs(loop.match.frame - 8 - loop.query.frame) <= 5 for loop in outcome.loops)
    assert (digest(path) == digest(day_map)) == read_only
    assert (with_learned_features(path) >= 12) != read_only


def test_one_keyframe_is_relocalised_at_night(day, day_map):
    night = small(1, route=day.scenario.route[14:15])
    keyframes = []
    run(night, at_night(night), lambda prepared, *_: keyframes.append(prepared.keyframe))
    keyframe = replace(keyframes[0], pose=replace(keyframes[0].pose, id=keyframes[0].pose.id._replace(session=1)))
    found = []
    for presets in [], ["learned"]:
        with closing(PlaceStage(load_config(presets, [f"map.path:={day_map}", "map.read_only:=true"]))) as stage:
            found.append(stage.relocalise(stage.prepare(keyframe)))
    assert found[0] is None
    assert abs(found[1].loop.match.frame - 14) <= 2


def test_stored_images_lose_a_pattern_that_travels_with_the_camera(tmp_path):
    """A new session's first keyframes still have it, so it would join them to any part of the map."""
    pattern = np.random.default_rng(0).random((240, 320)) < 0.006
    dots = 1500 * cv2.GaussianBlur(pattern.astype(np.float32), (0, 0), 1.0)
    simulation = small(route=laps(1, LAP)[:18], drift=None)
    events = with_pixels(simulation, lambda _, pixels: replace(pixels, image=cv2.add(pixels.image // 2, dots, dtype=0)))
    path = tmp_path / "map.db"
    run(simulation, events, **{"map.path": str(path), "keyframes.keep_all": True})

    extractor = Extractor(load_config([], ["features.type:=edgepoint2"]))
    with MapFile(path, read_only=True) as stored:
        ids = [pose.id for pose in stored.poses()]
        elsewhere = extractor.extract(stored.keyframe(ids[-2]), FixedFeatures())

        def unmoved(features):
            found = match(features.descriptors, elsewhere.descriptors)
            return np.sum(np.linalg.norm(features.pixels[found.a] - elsewhere.pixels[found.b], axis=1) < 2)

        learned = OtherFeatures(stored, extractor, lambda _: None)
        for keyframe in ids[:9:2]:
            unscreened = unmoved(extractor.extract(stored.keyframe(keyframe), FixedFeatures()))
            assert unmoved(learned.converted(stored.view(keyframe)).features) < unscreened / 3


def test_a_map_with_aliked_features_serves_the_preset(day, tmp_path):
    pytest.importorskip("kornia.feature.aliked", reason="needs Python 3.11")
    path = tmp_path / "aliked.db"
    short = small(route=day.scenario.route[:8])
    run(short, **{"map.path": str(path), "features.type": "aliked", "aliked.pixels": 40_000})
    with Pipeline(load_config(["learned"], [f"map.path:={path}", "map.read_only:=true"])) as pipeline:
        loops = pipeline.run(small(1, route=day.scenario.route[1:7]).events())
    assert sum(loop.kind.value == "metric" for loop in loops) >= 4


def test_a_format_1_map_gets_learned_features_without_being_changed(tmp_path):
    path = shutil.copyfile(Path(__file__).parents[1] / "maps" / "format_1.db", tmp_path / "map.db")
    before = digest(path)
    config = load_config([], [f"map.path:={path}", "map.read_only:=true", "features.type:=edgepoint2"])
    with closing(PlaceStage(config)) as stage:
        keyframe = stage.map.keyframe(stage.indexed[1])
        visitor = replace(keyframe, pose=replace(keyframe.pose, id=keyframe.pose.id._replace(robot="visitor")))
        found = stage.relocalise(stage.prepare(visitor))
        assert distance(between(found.T_map_body, stage.map.corrected()[keyframe.pose.id])) < 0.1
    assert digest(path) == before
