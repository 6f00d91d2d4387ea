import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.maps import digest

from loop_closure_ros.errors import MapError
from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.maps import encoding
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.reading import CACHED_VIEWS
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, View
from loop_closure_ros.records.loops import Kind, LoopConstraint, Retraction

CAMERA = Camera(64, 48, 50.0, 51.0, 31.5, 23.5, "plumb_bob", (0.1, -0.02, 0.0, 0.001, 0.0))
RAMP = np.add.outer(np.arange(48), np.arange(64)).astype(np.uint8)


def entry(number, robot="fleet/one", full=True):
    """The arguments of MapFile.add."""
    random = np.random.default_rng(number)
    T_odom_body = exp(random.normal(size=6)) if full else None
    pose = KeyframePose(KeyframeId(robot, 2**60, number), 3 * number, 2**61 + number, T_odom_body, exp(np.ones(6)))
    pixels, sigmas, depths = (random.random(shape, np.float32) for shape in [(20, 2), 20, (20, 2)])
    features = Features(pixels, sigmas, random.integers(256, size=(20, 32), dtype=np.uint8), depths if full else None)
    extras = CAMERA, 1 + RAMP / np.float32(10), RAMP + 5, CAMERA, exp(np.full(6, 0.1)), (RAMP + 10, RAMP + 20)
    keyframe = Keyframe(pose, RAMP, *extras[: len(extras) * full])
    return keyframe, [View(pose, (64, 48), keyframe.camera, features)], [random.random(7).astype(np.float16)]


def loop(query, match):
    poses = entry(query)[0].pose, entry(match)[0].pose
    return LoopConstraint(*poses, Kind.METRIC, exp(np.full(6, 0.2)), np.diag(np.arange(1.0, 7)), 40, 0.5)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "new folder" / "what? #1 100%.db"
    with MapFile(path) as stored:
        for number in range(4):
            stored.add(*entry(number))
        stored.add_loops([loop(2, 0), loop(3, 1)])
    return path


@pytest.mark.parametrize("full", [True, False])
def test_a_keyframe_comes_back(tmp_path, full):
    keyframe, [view], descriptions = entry(1, full=full)
    with MapFile(tmp_path / "map.db") as stored:
        stored.add(keyframe, [view], descriptions)
    assert [file.name for file in tmp_path.iterdir()] == ["map.db"]
    with MapFile(tmp_path / "map.db", read_only=True) as stored:
        back, back_view = stored.keyframe(view.pose.id), stored.view(view.pose.id)
        np.testing.assert_array_equal(*stored.descriptions([view.pose.id]), descriptions, strict=True)
    np.testing.assert_equal(vars(back.pose), vars(keyframe.pose))
    np.testing.assert_equal(vars(back_view.features), vars(view.features))
    assert (back.camera, back.right_camera, back_view.size) == (keyframe.camera, keyframe.right_camera, (64, 48))
    np.testing.assert_equal(back.T_camera_right, keyframe.T_camera_right)
    if full:
        np.testing.assert_allclose(back.depth, keyframe.depth, rtol=6e-4)
        images = [np.array([k.image, k.right, *k.preceding], int) for k in (back, keyframe)]
        np.testing.assert_allclose(*images, atol=2)
    else:
        assert (back.depth, back.right, back.preceding) == (None, None, ())


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=">u4").reshape(2, 3).T,
        np.empty((0, 32), np.uint8),
        np.array(2.5),
        np.array([(1, 0.5)], [("word", ">i4"), ("weight", "<f2")]),
    ],
)
def test_arrays_are_stored_little_endian_whatever_their_layout(array):
    blob = encoding.pack_array(array)
    assert b">" not in blob[:128]
    back = encoding.unpack_array(blob)
    assert back.shape == array.shape and back.tolist() == array.tolist() and back.flags.writeable


def test_unknown_depth_stays_unknown():
    depth = np.repeat(np.float32([[0, np.nan, np.inf, -1, 0.2, 300]]), 200, axis=1).repeat(30, axis=0)
    back = encoding.unpack_depth(encoding.pack_depth(depth), (1200, 30))
    np.testing.assert_allclose(back[15, 100::200], [0, 0, 0, 0, 0.2, 300], rtol=6e-4)


def test_loops_retractions_and_the_graph_last(path):
    with MapFile(path) as stored:
        stored.retract(Retraction(loop(2, 0).id, "inconsistent"))
        stored.retract(Retraction("no id", "unknown"))
        stored.add_loops([loop(2, 0), loop(3, 1), loop(9, 1)])
        stored.set_corrected({entry(n)[0].pose.id: exp(np.full(6, n)) for n in (1, 9)})
    with MapFile(path, read_only=True) as stored:
        (standing,), ((retracted, reason), _) = stored.constraints(), stored.loops()
        np.testing.assert_equal(stored.corrected(), {standing.match.id: exp(np.ones(6))})
    assert (standing.id, retracted.id, reason) == (loop(3, 1).id, loop(2, 0).id, "inconsistent")
    for field in ("kind", "T_match_query", "covariance", "inliers", "score"):
        np.testing.assert_equal(getattr(standing, field), getattr(loop(3, 1), field))


def test_removing_a_keyframe_frees_its_space_and_its_loops(path):
    size = path.stat().st_size
    with MapFile(path) as stored:
        for number in range(3, 50):
            stored.remove([entry(number)[0].pose.id])
            stored.add(*entry(number + 1))
        assert [constraint.id for constraint in stored.constraints()] == [loop(2, 0).id]
    assert path.stat().st_size == size


def test_descriptions_come_in_the_order_asked_for(path):
    entries = [entry(number) for number in (2, 0, 3, 0)]
    with MapFile(path, read_only=True) as stored:
        found = list(stored.descriptions(view.pose.id for _, [view], _ in entries))
    np.testing.assert_equal(found, [description for *_, description in entries])


def test_views_leave_the_memory():
    with MapFile() as stored:
        entries = [entry(number, full=False) for number in range(CACHED_VIEWS + 1)]
        for arguments in entries:
            stored.add(*arguments)
        assert [stored.view(entries[i][0].pose.id) is entries[i][1][0] for i in (1, 0)] == [True, False]


def test_a_second_writer_is_refused_and_a_reader_is_not(path):
    link = path.with_name("link.db")
    link.symlink_to(path)
    with MapFile(path) as writer:
        writer.add(*entry(4))
        with pytest.raises(MapError, match="already being written"):
            MapFile(link)
        reader = MapFile(link, read_only=True)
        writer.add(*entry(5))
        writer.add_loops([loop(5, 0)])
    with reader, MapFile(path) as writer:
        assert (len(reader), len(reader.constraints())) == (5, 2)
        assert (len(writer), len(writer.constraints())) == (6, 3)


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE keyframes (id)")


def newer(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-8192]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "truncated|not a"),
        (lambda path: path.write_bytes(b"S"), "not a"),
        (lambda path: path.write_text("image: map.pgm\n" * 100), "not a map"),
        (foreign, "another program"),
        (newer, "format 99"),
    ],
)
def test_what_is_no_sound_map_is_refused_and_left_alone(path, spoil, message, read_only):
    spoil(path)
    before = digest(path)
    with pytest.raises(MapError, match=message) as refusal:
        MapFile(path, read_only)
    assert str(path) in str(refusal.value)
    assert digest(path) == before and list(path.parent.iterdir()) == [path]


def test_a_damaged_value_is_a_map_error(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE view_features SET pixels = substr(pixels, 1, 150)")
    with MapFile(path, read_only=True) as stored, pytest.raises(MapError, match="damaged"):
        stored.view(stored.poses()[0].id)


@pytest.mark.parametrize(
    ("name", "read_only", "message"),
    [("missing.db", True, "No such file"), (".", True, "folder"), (".", False, "directory"), ("", True, "map.path")],
)
def test_a_wrong_path_is_refused(tmp_path, name, read_only, message):
    with pytest.raises(MapError, match=message):
        MapFile(name and tmp_path / name, read_only)
    assert not list(tmp_path.iterdir())
