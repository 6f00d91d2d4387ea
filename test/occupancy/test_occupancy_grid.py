from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from support.cameras import CAMERAS, WIDE_CAMERAS
from support.grids import score_grid

from loop_closure_ros.cli.main import main
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import poses_in_map_frame
from loop_closure_ros.occupancy.clouds import cloud_of
from loop_closure_ros.occupancy.grid import FREE, OCCUPIED, UNKNOWN, LogOddsGrid, Occupancy
from loop_closure_ros.occupancy.mapping import GridMapper
from loop_closure_ros.occupancy.scans import scan_of
from loop_closure_ros.parameters.grid import GridParameters
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.keyframes import Keyframe
from loop_closure_ros.simulation.buildings import box
from loop_closure_ros.simulation.recording import CAMERA, UNRECTIFIED, Scenario, simulate
from loop_closure_ros.simulation.routes import laps, line, standing
from loop_closure_ros.simulation.scene import Scene

LAP = 60
SENSORS = {"depth": {"depth": True}, "stereo": {"T_camera_right": UNRECTIFIED}}


def map_into(path, simulation):
    with Pipeline(load_config([], [f"map.path:={path}", "keyframes.max_rate:=20"])) as pipeline:
        pipeline.run(simulation.events())


def exported(path, folder, *options):
    """The grid as Nav2's map server reads it."""
    assert main(["map", "export", str(path), "-o", str(folder), *options]) == 0
    fields = yaml.safe_load((folder / "map.yaml").read_text())
    assert (fields["mode"], fields["negate"], fields["origin"][2]) == ("trinary", 0, 0)
    darkness = 1 - cv2.imread(str(folder / fields["image"]), cv2.IMREAD_UNCHANGED)[::-1] / 255
    classes = [darkness > fields["occupied_thresh"], darkness < fields["free_thresh"]]
    return Occupancy(np.select(classes, [OCCUPIED, FREE], UNKNOWN), tuple(fields["origin"][:2]), fields["resolution"])


def follow(mapper, poses):
    for keyframe in mapper.outdated(poses):
        mapper.place(keyframe, poses.get(keyframe))
    return mapper.grid.occupancy()


def add_views(grid, simulation):
    """At the true poses."""
    scenario = simulation.scenario
    for frame, T_world_body in enumerate(simulation.truth):
        image, depth, right = (getattr(simulation.pixels(frame), name) for name in ("image", "depth", "right"))
        keyframe = Keyframe(None, image, scenario.camera, depth, right, scenario.camera, scenario.T_camera_right)
        grid.add(scan_of(cloud_of(keyframe), T_world_body, scenario.T_body_camera, GridParameters()), T_world_body)
    return grid.occupancy()


def around(occupancy, x, y):
    """The 3 x 3 cells there."""
    column, row = np.floor((np.array([x, y]) - occupancy.origin) / occupancy.resolution).astype(int)
    return occupancy.cells[row - 1 : row + 2, column - 1 : column + 2]


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    simulation = simulate(Scenario(route=laps(0.4, LAP), camera=CAMERAS["pinhole"], depth=True))
    path = tmp_path_factory.mktemp("grid") / "map.db"
    map_into(path, simulation)
    return path, simulation


@pytest.mark.parametrize("sensor", SENSORS)
def test_the_halls_grid_lies_on_its_surfaces_before_and_after_a_loop(tmp_path, sensor):
    simulation = simulate(Scenario(route=laps(1.2, LAP), **SENSORS[sensor]))
    with Pipeline(load_config([], [f"map.path:={tmp_path}/map.db", "keyframes.max_rate:=20"])) as pipeline:
        events = list(simulation.events())
        before_loop = round(0.8 * LAP)
        for event in events:
            pipeline.add(event)
            if event.stamp == simulation.stamps[before_loop] and hasattr(event, "load"):
                assert not pipeline.loops
                before = exported(tmp_path / "map.db", tmp_path / "before")
        pipeline.finish()
        assert pipeline.loops
    after = exported(tmp_path / "map.db", tmp_path / "after")
    for score in (score_grid(before, simulation, before_loop), score_grid(after, simulation)):
        assert score.on_surface >= 0.98
        assert score.route_occupied == 0
        assert score.occupied > 250
        assert score.route_free > 0.9


def test_scans_follow_their_poses_and_leave_no_trace(mapped):
    path, _ = mapped
    random = np.random.default_rng(0)
    with MapFile(path, read_only=True) as map_file:
        poses = poses_in_map_frame(map_file)
        mapper = GridMapper(map_file, GridParameters())
        follow(mapper, {keyframe: standing(*random.uniform(-9, 9, 3)) for keyframe in poses})
        del poses[next(iter(poses))]
        followed = follow(mapper, poses)
        assert not mapper.outdated({keyframe: pose @ standing(0.002, 0) for keyframe, pose in poses.items()})
        fresh = follow(GridMapper(map_file, GridParameters()), poses)
        assert follow(mapper, {}) is None
    assert followed.origin == fresh.origin
    assert np.array_equal(followed.cells, fresh.cells)


def test_the_export_takes_parameters_and_keeps_unknown_cells_unknown(mapped, tmp_path, capsys):
    path, simulation = mapped
    coarse = exported(path, tmp_path, "-p", "grid.resolution:=0.1")
    assert coarse.resolution == 0.1
    assert score_grid(coarse, simulation).on_surface >= 0.98
    assert np.mean(coarse.cells == UNKNOWN) > 0.3
    assert main(["map", "export", str(path), "-o", str(tmp_path), "-p", "grid.min_height:=2"]) == 2
    assert "grid.min_height must be below grid.max_height" in capsys.readouterr().err


def test_a_grid_beyond_the_limit_is_left_out_of_the_export(mapped, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("loop_closure_ros.occupancy.grid.MAX_CELLS", 1000)
    assert main(["map", "export", str(mapped[0]), "-o", str(tmp_path)]) == 0
    assert "raise grid.resolution" in caplog.text
    assert (tmp_path / "points.ply").exists()
    assert not (tmp_path / "map.yaml").exists()


ROOM = box((-2, -2.5, 0), (3.5, 2.5, 3), 1)


def test_a_low_crate_stays_when_the_camera_looks_over_it_and_a_lintel_is_no_obstacle():
    scene = Scene([*ROOM, *box((2, -0.4, 0), (2.3, 0.4, 0.3), 2), *box((1.5, -2.5, 1.7), (1.7, 2.5, 3), 3)])
    route = [standing(0, 0), *line((1.1, 0, 0), (1.5, 0, 0), 8)]
    simulation = simulate(Scenario(scene, route, CAMERAS["pinhole"], depth=True))
    occupancy = add_views(LogOddsGrid(0.05), simulation)
    assert OCCUPIED in around(occupancy, 2, 0)
    assert np.all(around(occupancy, 1.55, 0.5) == FREE)


def test_someone_who_has_walked_on_is_cleared():
    empty = Scenario(Scene(ROOM), line((0, 0, 0), (0.2, 0, 0), 4), CAMERAS["pinhole"], depth=True)
    visited = replace(empty, scene=Scene([*ROOM, *box((2.5, -0.2, 0), (2.8, 0.2, 1.8), 2)]), route=empty.route[:1])
    grid = LogOddsGrid(0.05)
    assert OCCUPIED in around(add_views(grid, simulate(visited)), 2.5, 0)
    assert np.all(around(add_views(grid, simulate(empty)), 2.5, 0) == FREE)


@pytest.mark.parametrize(
    ("camera", "options", "pitch"),
    [
        (CAMERAS["plumb_bob"], SENSORS["depth"], 0.4),
        (CAMERAS["negative_fy"], SENSORS["depth"], 0),
        (WIDE_CAMERAS["equirectangular"], SENSORS["depth"], 0),
        (WIDE_CAMERAS["double_sphere"], {"T_camera_right": exp(np.array([0.3, 0, 0, 0, 0, 0]))}, 0),
        (CAMERA, {"T_camera_right": exp(np.array([-0.12, 0, 0, 0, 0, 0]))}, 0),
        (CAMERA, {"T_camera_right": exp(np.array([0, 0.12, 0, 0, 0, 0]))}, 0),
    ],
    ids=["pitched body", "flipped", "panorama", "fisheye pair", "swapped pair", "upright pair"],
)
def test_any_lens_and_any_pair_finds_the_wall(camera, options, pitch):
    route = [standing(0, 0), standing(1.6, 0) @ exp(np.array([0, 0, 0, 0, pitch, 0]))]
    simulation = simulate(Scenario(Scene(ROOM), route, camera, **options))
    occupancy = add_views(LogOddsGrid(0.05), simulation)
    assert OCCUPIED in around(occupancy, 3.5, 0)
    assert score_grid(occupancy, simulation).on_surface >= 0.95
