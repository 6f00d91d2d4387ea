"""Sessions, robots, relocalisation and repeated laps in the simulated hall, where the truth is exact."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from support.maps import configured, digest

from loop_closure_ros.cli.main import main
from loop_closure_ros.errors import InputError, MapError, ParameterError
from loop_closure_ros.geometry.poses import angle, between, distance, log
from loop_closure_ros.intake.stage import keyframes_of
from loop_closure_ros.localisation.hints import LASTS
from loop_closure_ros.maps import keeper
from loop_closure_ros.maps.culling import SCREENING_KEYFRAMES
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import solved_graph
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.records.inputs import Odometry
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.records.localisation import Region
from loop_closure_ros.records.loops import Retraction
from loop_closure_ros.simulation.odometry import Drift
from loop_closure_ros.simulation.recording import CAMERA, Scenario, simulate
from loop_closure_ros.simulation.routes import BODY_FROM_OPTICAL, laps
from loop_closure_ros.tools.results.summary import summarise

LAP = 48
STEADY = Drift(0.001, 0.0, 0.0)


def drive(count, start=0.0, seed=0, offset=0.25, **scenario):
    route = laps(count, LAP, offset, start)
    return simulate(Scenario(route=route, camera=CAMERA.resized(320, 240), rate=2, **scenario), seed)


def mapped(path, events, **changes):
    with Pipeline(configured(path, features__count=500, **changes)) as pipeline:
        pipeline.run(events)
    return pipeline


def opened(path, **changes):
    return closing(PlaceStage(configured(path, features__count=500, map__read_only=True, **changes)))


def lost_at(stage, turn, **scenario):
    """What a robot without odometry sees at a share of the lap, and its true pose in the map's frame."""
    visit = drive(1 / LAP, turn, seed=9, **scenario)
    (keyframe,) = keyframes_of(visit.events(), configured(robot=f"lost at {turn}"))
    keyframe = replace(keyframe, pose=replace(keyframe.pose, T_odom_body=None))
    return stage.prepare(keyframe), in_map(visit.truth[0])


def in_map(T_world_body):
    return between(laps(1, LAP)[0], T_world_body)


@pytest.fixture(scope="module")
def first_map(tmp_path_factory):
    """Half a lap, with depth and nearly exact odometry. Tests that write use `path`."""
    path = tmp_path_factory.mktemp("hall") / "map.db"
    mapped(path, drive(0.5, depth=True, drift=STEADY).events())
    return path


@pytest.fixture
def path(first_map, tmp_path):
    return shutil.copy(first_map, tmp_path / "map.db")


def test_an_odometry_reset_starts_a_session_that_the_next_loop_joins():
    simulation, reset = drive(0.6, drift=STEADY), 20
    events = [
        replace(event, T_odom_body=between(simulation.odometry[reset], event.T_odom_body))
        if isinstance(event, Odometry) and event.stamp >= simulation.stamps[reset]
        else event
        for event in simulation.events()
    ]
    pipeline = mapped("", events)
    assert {pose.id.session for pose in pipeline.keyframes} == {0, 1}
    assert (pipeline.loops[0].query.id.session, pipeline.loops[0].match.id.session) == (1, 0)
    assert distance(between(pipeline.trajectory()[1][-1], in_map(simulation.truth[-1]))) < 0.2


def test_a_second_robot_joins_the_map(path, capsys):
    second = drive(0.4, start=0.3, seed=1, drift=STEADY)
    pipeline = mapped(path, second.events(), robot="second")
    assert distance(between(pipeline.trajectory()[1][-1], in_map(second.truth[-1]))) < 0.2
    assert main(["map", "info", str(path), "--json"]) == 0
    info = json.loads(capsys.readouterr().out)
    assert [(session["robot"], session["frame"]) for session in info["sessions"]] == [("", 0), ("second", 0)]
    assert info["loops_between_robots"] == info["loops"] > 0
    with opened(path) as stage:
        prepared, truth = lost_at(stage, 0.65)
        found = stage.relocalise(prepared)
    assert found.loop.match.id.robot == "second" and distance(between(found.T_map_body, truth)) < 0.2


def test_a_loop_into_another_session_goes_before_one_within_the_session(path):
    loops = mapped(path, drive(1.4, seed=1).events(), keyframes__keep_all=True).loops
    sessions = [loop.match.id.session for loop in loops if loop.query.frame >= LAP]
    assert sessions.count(0) >= 0.8 * 0.4 * LAP


def test_a_retraction_outlasts_the_run(path):
    mapped(path, drive(0.1, start=0.2).events(), keyframes__keep_all=True)
    with closing(PlaceStage(configured(path))) as stage:
        for loop in stage.map.constraints():
            stage.retract(Retraction(loop.id, "asked to"))
    with MapFile(path, read_only=True) as stored:
        assert {reason for _, reason in stored.loops()} == {"asked to"}
        assert not solved_graph(stored).anchored(("", 1))


def test_retracting_every_join_takes_the_correction_back(path):
    with Pipeline(configured(path, features__count=500)) as pipeline:
        loops = pipeline.add(*drive(0.2, start=0.2).events())
        assert pipeline.graph.anchored(("", 1))
        assert all(pipeline.place.retract(Retraction(loop.id, "asked to")) for loop in loops)
        assert not pipeline.place.retract(Retraction(loops[0].id, "again"))
        assert not pipeline.place.retract(Retraction("unknown", "asked to"))
        pipeline.finish()
        assert not pipeline.graph.anchored(("", 1))
        assert distance(pipeline.graph.correction(pipeline.keyframes[-1])) < 0.2
        assert all(keyframe.id in pipeline.place.map for keyframe in pipeline.keyframes)


def test_retracting_an_earlier_runs_loop_shows_in_this_runs_outputs(path, tmp_path, caplog):
    earlier = mapped(path, drive(0.1, start=0.2).events(), keyframes__keep_all=True).loops[0]
    with Pipeline(configured(path, features__count=500)) as pipeline, caplog.at_level("INFO", "loop_closure_ros"):
        assert pipeline.place.retract(Retraction(earlier.id, "asked to"))
        pipeline.run(drive(0.05, start=0.7).events())
        assert summarise(pipeline)["counts"]["place"]["retracted"] == 1
        assert (earlier.match.id, earlier.query.id) not in {edge.id[:2] for edge in pipeline.graph.edges()}
    assert f"{earlier.id}: asked to" in caplog.text
    assert main(["map", "export", str(path), "-o", str(tmp_path / "export")]) == 0
    assert f"{earlier.id},asked to" in (tmp_path / "export/loops.csv").read_text()


def test_a_stub_of_a_first_session_leaves_the_frame_to_the_next(tmp_path):
    path = tmp_path / "map.db"
    mapped(path, drive(3 / LAP, start=0.7).events())
    assert mapped(path, drive(0.3, drift=STEADY).events()).graph.anchored(("", 1))
    with opened(path) as stage:
        prepared, truth = lost_at(stage, 0.05)
        assert distance(between(stage.relocalise(prepared).T_map_body, truth)) < 0.2


def test_a_run_refuses_to_level_odometry_whose_z_is_not_vertical():
    events = [
        replace(event, T_odom_body=BODY_FROM_OPTICAL.T @ event.T_odom_body) if isinstance(event, Odometry) else event
        for event in drive(0.4).events()
    ]
    with pytest.raises(ParameterError, match=r"graph.dof is 4.*z axis is vertical"):
        mapped("", events, graph__dof=4)


def test_localising_forgets_the_past_and_stays_in_the_map(first_map, monkeypatch):
    monkeypatch.setattr(keeper, "HISTORY", 6)
    visit = drive(0.45, start=0.35, seed=2, drift=STEADY)
    pipeline = mapped(first_map, visit.events(), map__read_only=True)
    assert pipeline.loops[-1].query.frame < visit.frames - 7
    assert len(pipeline.graph.keyframes()) == LAP // 2 + 6
    assert pipeline.graph.anchored(("", 1))
    assert distance(between(pipeline.trajectory()[1][-1], in_map(visit.truth[-1]))) < 0.2


def test_two_read_only_runs_share_a_file_and_agree(first_map):
    before, visit = digest(first_map), drive(0.2, start=0.21, seed=2)
    config = configured(first_map, features__count=500, map__read_only=True)
    with Pipeline(config) as one, Pipeline(config) as other:
        for event in visit.events():
            one.add(event), other.add(event)
        one.finish(), other.finish()
    assert len(one.loops) >= 0.8 * visit.frames
    np.testing.assert_equal(*([(loop.id, loop.T_match_query) for loop in run.loops] for run in (one, other)))
    assert distance(between(one.trajectory()[1][-1], in_map(visit.truth[-1]))) < 0.1
    assert digest(first_map) == before and list(first_map.parent.iterdir()) == [first_map]


def test_the_same_recording_gives_the_same_map(first_map, tmp_path):
    mapped(tmp_path / "again.db", drive(0.5, depth=True, drift=STEADY).events())
    assert digest(tmp_path / "again.db") == digest(first_map)


@pytest.mark.parametrize("backend", [{}, {"backend": "motion_codewords"}, {"retrieval__filter": "particles"}])
def test_a_lost_robot_is_found_with_an_honest_covariance(first_map, backend):
    with opened(first_map, **backend) as stage:
        for turn in (0.05, 0.27, 0.45):
            prepared, truth = lost_at(stage, turn)
            found = stage.relocalise(prepared)
            assert distance(between(found.T_map_body, truth)) < 0.1
            T_match_query = between(in_map(laps(1, LAP)[found.loop.match.frame]), truth)
            error = log(between(found.loop.T_match_query, T_match_query))
            assert error @ np.linalg.solve(found.covariance, error) < 30
        assert stage.relocalise(lost_at(stage, 0.75)[0]) is None


def test_the_newest_keyframes_count_but_not_those_adrift_with_the_robot(path):
    with Pipeline(configured(path, features__count=500)) as pipeline:
        pipeline.run(drive(0.1, start=0.7).events())
        prepared, _ = lost_at(pipeline.place, 0.75)
        pose = replace(prepared.view.pose, id=KeyframeId("", 1, len(pipeline.keyframes)))
        assert pipeline.place.relocalise(replace(prepared, view=replace(prepared.view, pose=pose))) is None
    with opened(path) as stage:
        prepared, truth = lost_at(stage, 0.47)
        pose = replace(prepared.view.pose, id=KeyframeId("", 0, LAP // 2))
        found = stage.relocalise(replace(prepared, view=replace(prepared.view, pose=pose)))
        assert distance(between(found.T_map_body, truth)) < 0.1


def test_without_a_calibration_the_position_is_unmeasured(first_map):
    with opened(first_map) as stage:
        prepared, truth = lost_at(stage, 0.3)
        found = stage.relocalise(replace(prepared, view=replace(prepared.view, camera=None)))
    assert distance(between(found.T_map_body, truth)) < 2 and np.diag(found.covariance).min() >= 1e6


def test_a_region_narrows_the_search(first_map):
    with opened(first_map) as stage:
        (prepared, here), (_, elsewhere) = lost_at(stage, 0.05), lost_at(stage, 0.45)
        near, far = (Region(pose, 0.25 * np.eye(6)) for pose in (here, elsewhere))
        assert stage.relocalise(prepared, near) and not stage.relocalise(prepared, far)
        stage.expect(prepared.view.pose.id.robot, far)
        best = [stage.propose(prepared).candidates[:1] for _ in range(LASTS + 1)]
        assert [any(one.view.pose.frame < 6 for one in first) for first in best] == [False] * LASTS + [True]
        with pytest.raises(InputError, match="no region"):
            stage.expect("", Region(np.full((4, 4), np.nan), np.eye(6)))


def test_twenty_laps_stop_growing_the_map(tmp_path):
    simulation, path, sizes = drive(20, offset=0.6), tmp_path / "map.db", []
    config = configured(path, features__count=500)
    with Pipeline(config, lambda *_: sizes.append(len(pipeline.place.map))) as pipeline:
        loops = pipeline.run(simulation.events())
    print(f"keyframes in the map after each lap: {sizes[LAP - 1 :: LAP]}")
    assert len(sizes) == simulation.frames
    assert len(pipeline.place.map) <= 1.5 * sizes[LAP - 1]
    assert sizes[-1] <= 1.5 * sizes[LAP - 1] + SCREENING_KEYFRAMES
    assert {pose.id for pose in pipeline.graph.keyframes()} == {pose.id for pose in pipeline.place.map.poses()}
    assert not pipeline.graph.counts["solver failures"]
    assert len({loop.query.frame for loop in loops}) >= 0.95 * 19 * LAP
    with MapFile(path, read_only=True) as stored:
        placed, truth = solved_graph(stored).poses(), [between(simulation.truth[0], at) for at in simulation.truth]
        errors = [between(placed[pose.id], truth[pose.frame]) for pose in stored.poses()]
    assert max(map(distance, errors)) < 0.4 and max(map(angle, errors)) < 0.1


def test_the_graph_is_culled_with_the_map(path):
    visit = drive(0.4, start=0.05, seed=1)
    with Pipeline(configured(path, features__count=500)) as pipeline:
        pipeline.run(visit.events())
        stored = pipeline.place.map
        assert pipeline.place.counts["redundant"] > visit.frames / 2
        assert {pose.id for pose in pipeline.graph.keyframes()} == {pose.id for pose in stored.poses()}
        assert {edge.id for edge in pipeline.graph.edges()} == {edge.id for edge in stored.edges()}
    poses = pipeline.trajectory()[1]
    assert max(distance(between(pose, in_map(true))) for pose, true in zip(poses, visit.truth, strict=True)) < 0.2


def test_keep_all_keeps_a_retraced_route(path):
    visit = drive(0.25, start=0.1)
    assert mapped(path, visit.events()).place.counts["redundant"] == visit.frames - 2
    assert len(mapped(path, visit.events(), keyframes__keep_all=True).place.map) == LAP // 2 + 2 + visit.frames


def test_a_retraced_route_keeps_the_keyframes_that_join_two_sessions(path):
    mapped(path, drive(0.2, start=0.56, drift=STEADY).events(), verification__min_inliers=10000)
    mapped(path, drive(0.4, start=0.3).events())
    with MapFile(path, read_only=True) as stored:
        assert solved_graph(stored).anchored(("", 1))
        assert sum(pose.id.session == 2 for pose in stored.poses()) <= 8


def test_export_writes_the_trajectory_points_and_images(first_map, tmp_path):
    assert main(["map", "export", str(first_map), "-o", str(tmp_path / "new"), "--images"]) == 0
    poses = read_trajectory(tmp_path / "new/trajectory.txt")[1]
    assert len(poses) == len(list((tmp_path / "new/images").iterdir())) == LAP // 2
    assert (tmp_path / "new/graph.g2o").read_text().count("VERTEX") == LAP // 2
    header, body = (tmp_path / "new/points.ply").read_bytes().split(b"end_header\n")
    heights = np.frombuffer(body, "<f4").reshape(int(header.split(b"vertex")[1].split()[0]), 3)[:, 2]
    assert np.mean(abs(heights) < 0.05) > 0.03 and np.mean(heights < -0.1) < 0.01  # The floor.


def test_export_spares_the_results_of_a_run(first_map, tmp_path):
    (tmp_path / "summary.json").write_text("{}")
    assert main(["map", "export", str(first_map), "-o", str(tmp_path)]) == 2
    assert len(list(tmp_path.iterdir())) == 1


def test_reindexing_to_other_features_keeps_the_ranges(path):
    with MapFile(path, read_only=True) as reader:
        assert main(["map", "reindex", str(path), "-pfeatures.type:=sift", "-pbackend:=vlad"]) == 0
        with pytest.raises(MapError, match="converted to other features"):
            reader.view(reader.poses()[0].id)
    with opened(path, features__type="sift", backend="vlad") as stage:
        prepared, truth = lost_at(stage, 0.3)
        found = stage.relocalise(prepared)
        view = stage.map.view(found.loop.match.id)
    assert distance(between(found.T_map_body, truth)) < 0.1
    depth = drive(0.5, depth=True, depth_noise=0).pixels(view.pose.frame).depth
    measured = view.features.select(np.isfinite(view.features.inverse_depths[:, 0]))
    columns, rows = measured.pixels.round().astype(int).T
    inverse_ranges = view.camera.rays(measured.pixels)[:, 2] / depth[rows, columns].clip(0.01)
    assert len(measured) > 0.5 * len(view.features)
    assert np.median(abs(measured.inverse_depths[:, 0] / inverse_ranges - 1)) < 0.01


def test_reindexing_into_a_copy_overwrites_nothing(path, tmp_path):
    before, command = digest(path), ["map", "reindex", str(path), "-o", str(tmp_path / "copy.db")]
    assert main([*command, "-pbackend:=unheard_of"]) == 2 and list(tmp_path.iterdir()) == [path]
    assert [main([*command, "-pbackend:=bovw"]) for _ in range(2)] == [0, 2]
    with MapFile(tmp_path / "copy.db", read_only=True) as copy:
        assert (len(copy), copy.properties()["backend"]) == (LAP // 2, "bovw")
    assert digest(path) == before
