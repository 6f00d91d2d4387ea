import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry import poses
from loop_closure_ros.geometry.triangulation import triangulate

seeded = settings(derandomize=True, deadline=None, max_examples=50)
twists = st.tuples(*[st.floats(-20, 20)] * 3, *[st.floats(-1.7, 1.7)] * 3).map(np.array)


@seeded
@given(twists)
def test_a_pose_survives_each_of_its_forms(twist):
    pose = poses.exp(twist)
    assert poses.log(pose) == pytest.approx(twist, abs=1e-6)
    assert poses.from_row(poses.to_row(pose)) == pytest.approx(pose, abs=1e-9)
    assert pose @ poses.inverse(pose) == pytest.approx(np.eye(4), abs=1e-9)
    assert poses.angle(pose) == pytest.approx(np.linalg.norm(twist[3:]), abs=1e-6)


@seeded
@given(twists, twists)
def test_the_adjoint_carries_a_small_motion_across_frames(twist, motion):
    T, small = poses.exp(twist), 1e-6 * motion
    assert poses.log(T @ poses.exp(small) @ poses.inverse(T)) == pytest.approx(poses.adjoint(T) @ small, abs=1e-8)


@pytest.mark.parametrize(("row", "cause"), [([0] * 7, "unit length"), ([np.nan, 0, 0, 0, 0, 0, 1], "not finite")])
def test_a_row_that_is_no_pose_is_refused(row, cause):
    with pytest.raises(InputError, match=cause):
        poses.from_row(row)


@pytest.mark.parametrize("seed", range(5))
def test_triangulation_finds_the_range(seed):
    random = np.random.default_rng(seed)
    points, T_b_a = random.uniform((-2, -2, 3), (2, 2, 9), (50, 3)), poses.exp(random.normal(0, 0.2, 6))
    a, b = (p / np.linalg.norm(p, axis=1, keepdims=True) for p in (points, points @ T_b_a[:3, :3].T + T_b_a[:3, 3]))
    near, _, off_line = triangulate(a, b, T_b_a)
    assert 1 / near == pytest.approx(np.linalg.norm(points, axis=1))
    assert off_line == pytest.approx(0, abs=1e-9)
