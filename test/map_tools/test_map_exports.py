"""What an export and `map info` give."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sites import CAMERA, FORMAT_1, ask, command, copied, drive, mapped, opened, poses_by_stamp, table
from support.cameras import WIDE_CAMERAS

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import from_row
from loop_closure_ros.maps.encoding import pack_camera, pack_matrix
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.recordings.files.trajectories import read_trajectory
from loop_closure_ros.records.keyframes import KeyframeId


def cloud(folder):
    header, body = (folder / "points.ply").read_bytes().split(b"end_header\n")
    return np.frombuffer(body, "<f4").reshape(int(header.split(b"vertex")[1].split()[0]), 3)


@pytest.mark.parametrize("tracked", [True, False])
def test_one_camera_gives_a_point_cloud(first, tmp_path, tracked):
    path = copied(first, tmp_path)
    if not tracked:  # As in format 1.
        ask(path, "DELETE FROM inverse_depths")
    assert command("export", path, "-o", tmp_path / "export") == 0
    heights = cloud(tmp_path / "export")[:, 2]
    assert len(heights) > 1000
    assert np.mean(abs(heights) < 0.1) > 0.03 and np.mean(heights < -0.3) < 0.01  # The floor.


@pytest.mark.parametrize(
    ("lens", "model"),
    [
        ({}, "PINHOLE"),
        ({"model": "plumb_bob", "distortion": (-0.1, 0.02, 0.001, 0.002, 0.0)}, "OPENCV"),
        ({"model": "plumb_bob", "distortion": (-0.1, 0.02, 0.001, 0.002, 0.01)}, "FULL_OPENCV"),
        ({"model": "equidistant", "distortion": (0.02, -0.01, 0.003, 0.0)}, "OPENCV_FISHEYE"),
        ({"model": "eucm", "distortion": (0.6, 1.1)}, "EUCM"),
        (vars(Camera.panorama(CAMERA.width, CAMERA.height)), "EQUIRECTANGULAR"),
    ],
)
def test_pycolmap_loads_the_model_and_its_points_project_onto_their_features(first, tmp_path, lens, model):
    pycolmap = pytest.importorskip("pycolmap", reason="pycolmap has no wheel for this processor")
    path = copied(first, tmp_path)
    ask(path, "UPDATE views SET camera = ?", pack_camera(replace(CAMERA, **lens)))
    assert command("export", path, "-o", tmp_path / "export", "--colmap") == 0
    reconstruction = pycolmap.Reconstruction(tmp_path / "export/sparse/0")
    assert [camera.model.name for camera in reconstruction.cameras.values()] == [model]
    assert reconstruction.num_points3D() == len(cloud(tmp_path / "export"))
    reconstruction.update_point_3d_errors()
    assert reconstruction.compute_mean_reprojection_error() < 0.01
    rows = {row["image"]: row for row in table(tmp_path / "export/poses.csv")}
    assert reconstruction.num_reg_images() == len(rows) == 36
    for image in reconstruction.images.values():
        T_map_body = from_row([float(rows[image.name][key]) for key in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")])
        T_map_camera = T_map_body @ drive(0, 0.6).scenario.T_body_camera
        np.testing.assert_allclose(image.projection_center(), T_map_camera[:3, 3], atol=0.03)
        assert (tmp_path / "export/images" / image.name).is_file()


def test_colmap_gets_no_point_behind_a_fisheye_and_the_cloud_keeps_them(first, tmp_path):
    pycolmap = pytest.importorskip("pycolmap", reason="pycolmap has no wheel for this processor")
    path = copied(first, tmp_path)
    fisheye = replace(CAMERA, fx=CAMERA.width / 4, fy=CAMERA.width / 4, model="equidistant", distortion=(0, 0, 0, 0))
    ask(path, "UPDATE views SET camera = ?", pack_camera(fisheye))
    assert command("export", path, "-o", tmp_path / "export", "--colmap") == 0
    reconstruction = pycolmap.Reconstruction(tmp_path / "export/sparse/0")
    assert 0 < reconstruction.num_points3D() < len(cloud(tmp_path / "export"))
    reconstruction.update_point_3d_errors()
    assert reconstruction.compute_mean_reprojection_error() < 0.01


@pytest.mark.parametrize("lens", ["double_sphere", "mei"])
def test_a_lens_that_colmap_lacks_is_refused_by_name(first, tmp_path, capsys, lens):
    path = copied(first, tmp_path)
    camera = replace(CAMERA, model=lens, distortion=WIDE_CAMERAS[lens].distortion)
    ask(path, "UPDATE views SET camera = ?", pack_camera(camera))
    assert command("export", path, "-o", tmp_path / "export", "--colmap") == 2
    assert lens in capsys.readouterr().err
    assert command("export", path, "-o", tmp_path / "plain") == 0
    assert len(cloud(tmp_path / "plain")) > 1000


def test_an_export_gives_the_poses_that_localisation_uses(first, tmp_path):
    """Here they are not the graph's optimum, and the newest are missing, as after a kill."""
    path = copied(first, tmp_path)
    with opened(first) as stored:
        moved = stored.corrected()[KeyframeId("", 0, 29)]
    moved[0, 3] += 2
    ask(path, "UPDATE graph SET T_map_body = ? WHERE keyframe = 30", pack_matrix(moved))
    ask(path, "DELETE FROM graph WHERE keyframe > 30")
    assert command("export", path, "-o", tmp_path / "export") == 0
    exported = read_trajectory(tmp_path / "export/trajectory.txt")[1]
    localiser = mapped(path, drive(9, 0.02), "map.read_only:=true")
    used = [localiser.corrected(KeyframeId("", 0, number)) for number in range(36)]
    np.testing.assert_allclose(exported, used, atol=1e-6)
    np.testing.assert_allclose(exported[29], moved, atol=1e-6)
    vertex = (tmp_path / "export/graph.g2o").read_text().splitlines()[29].split()
    assert float(vertex[2]) == pytest.approx(moved[0, 3])


def test_the_tables_and_info_give_ids_dates_and_the_extent(both, tmp_path, capsys):
    assert command("export", both, "-o", tmp_path) == 0
    for name in ("keyframes.csv", "poses.csv"):
        row = table(tmp_path / name)[1]
        assert (row["id"], row["date"]) == ("/0/1", "2023-11-14T22:13:20.250Z")
    loop = table(tmp_path / "loops.csv")[0]
    assert (loop["match_date"][:10], loop["query_date"][:10]) == ("2023-11-14", "2023-11-15")
    capsys.readouterr()
    assert command("info", both, "--json") == 0
    info = json.loads(capsys.readouterr().out)
    assert info["first_date"] == "2023-11-14T22:13:20.000Z"
    assert info["last_date"] == info["sessions"][1]["last_date"] > "2023-11-15"
    xs = [pose[0, 3] for pose in poses_by_stamp(both).values()]
    assert info["extent"]["x"] == pytest.approx([min(xs), max(xs)], abs=0.01)


def test_a_map_without_poses_gives_no_empty_files(tmp_path):
    MapFile(tmp_path / "empty.db").close()
    assert command("info", tmp_path / "empty.db") == command("export", tmp_path / "empty.db", "-o", tmp_path / "a") == 0
    assert {path.name for path in (tmp_path / "a").glob("[!.]*")} == {"keyframes.csv", "loops.csv"}
    assert command("export", tmp_path / "empty.db", "-o", tmp_path / "b", "--colmap") == 2
    assert command("export", FORMAT_1, "-o", tmp_path / "a") == 0
    assert len(cloud(tmp_path / "a")) > 100
