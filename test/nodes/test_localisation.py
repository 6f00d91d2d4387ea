"""The nodes as the localiser under Nav2. `KIDNAPS=50 pytest -s -k kidnap` runs the whole check."""

import hashlib
import os
import shutil
from collections import Counter

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from loop_closure_ros.srv import OpenMap
from support.kidnaps import LAP, T_WORLD_MAP, Sample, Trip, kidnaps, map_hall, outcomes, stretch
from support.ros import transform_of

from loop_closure_ros.geometry.poses import between, distance
from loop_closure_ros.localisation.last_poses import LastPoses
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg, pose_from_msg
from loop_closure_ros.nodes.launching.player import messages_of
from loop_closure_ros.recordings.messages.reading import stamp_of
from loop_closure_ros.simulation.buildings import hall

# The clock stands still, so that a busy machine does not look like a silent camera.
SETTINGS = "localization.pose_rate:=30", "use_sim_time:=true"


@pytest.fixture(scope="module")
def hall_map(tmp_path_factory):
    return map_hall(tmp_path_factory.mktemp("hall") / "hall.db")


class Robot:
    """Plays one frame at a time, and waits until the nodes have dealt with it."""

    def __init__(self, bench):
        self.bench = bench
        self.poses = bench.listen(channels.POSE)
        self.statuses = bench.listen(channels.STATUS)
        self.keyframes = bench.listen(channels.KEYFRAME_POSES)
        self.corrections = bench.listen(channels.CORRECTIONS)
        self.progress = bench.listen(channels.PROGRESS)

    @property
    def state(self):
        return self.statuses[-1].state if self.statuses else None

    @property
    def T_map_body(self):
        return pose_from_msg(self.poses[-1].pose.pose) if self.poses and self.statuses[-1].has_pose else None

    def begin(self, frames):
        self.bench.play(event for events in frames for event in events)
        self._settle()

    def step(self, events):
        for message in messages_of(events):
            self.bench.player.publish(message)
        self.progress.clear()
        self.bench.wait(lambda: self.progress and not self.progress[-1].unacknowledged)
        self._settle()

    def _settle(self):
        self.bench.wait(
            lambda: self.corrections and self.corrections[-1].assessment.keyframe.id == self.keyframes[-1].id
        )
        heard = len(self.poses)
        self.bench.wait(lambda: len(self.poses) > heard + 2 or (self.statuses and not self.statuses[-1].has_pose))

    def wait_for(self, state):
        return self.bench.wait(lambda: self.state == state and self.statuses[-1])


def test_kidnaps_are_noticed_and_recovered_from(bench, hall_map):
    trip, arrivals = kidnaps(range(int(os.environ.get("KIDNAPS", 3))))
    frames, robot = trip.frames(), Robot(bench)
    bench.start_all(f"map.path:={hall_map}", "map.read_only:=true", *SETTINGS)
    robot.begin(frames[:5])
    samples = [None] * 5
    for index in range(5, len(frames)):
        robot.step(frames[index])
        samples.append(Sample(len(robot.keyframes), robot.state, trip.error(index, robot.T_map_body)))

    found = outcomes(samples, arrivals)
    print(*sorted(Counter(found).items()), sep="\n")
    assert max(each.noticed for each in found) <= 3
    assert sum(each.recovered <= 5 for each in found) >= 0.96 * len(found)
    assert len({keyframe.id.session for keyframe in robot.keyframes}) == 1


def test_initialpose_and_the_last_pose_in_a_read_only_map(bench, hall_map):
    digest = hashlib.sha256(hall_map.read_bytes()).digest()
    trip = Trip.along(stretch(1.2, 5)).rest(2, covered=True).rest(4)
    trip.covered |= set(range(5))
    frames, robot, tf = trip.frames(), Robot(bench), bench.listen(channels.TF)
    settings = f"map.path:={hall_map}", "map.read_only:=true"
    guesses = channels.INITIAL_POSE.publisher(bench.node)
    live = bench.start_all(*settings, "localization.transform_tolerance:=30")
    robot.begin(frames[:5])
    assert not robot.wait_for("initialising").has_pose and not tf

    guess = between(T_WORLD_MAP, stretch(1.21 + 4 / LAP, 1)[0])
    guesses.publish(estimate_to_msg(0, "odom", guess, np.eye(6)))
    bench.wait_for_status("camera", "message", "not 'map'")
    given = estimate_to_msg(0, "map", guess, np.diag([0.25, 0.04, 0, 0, 0, 0.07]))
    guesses.publish(given)
    bench.wait(lambda: tf and len(robot.poses) > 3)  # With no further input.
    np.testing.assert_allclose(transform_of(tf[-1]) @ frames[4][0].T_odom_body, guess, atol=1e-6)
    np.testing.assert_allclose(robot.poses[-1].pose.covariance, given.pose.covariance, atol=1e-5)
    assert stamp_of(tf[-1].transforms[0]) > bench.node.get_clock().now().nanoseconds
    assert robot.state == "initialising"

    for events in frames[5:]:
        robot.step(events)
    assert "tracking" in {status.state for status in robot.statuses}
    assert trip.error(-1, robot.T_map_body) < 0.15
    assert len({keyframe.id.session for keyframe in robot.keyframes}) == 1

    def mirrored():
        return [report.status[0] for report in bench.reports if report.status[0].name.endswith("localization")]

    bench.wait(lambda: mirrored()[-1].message == "odometry")  # The camera has fallen silent.
    assert mirrored()[-1].level == DiagnosticStatus.WARN
    late = bench.listen(channels.STATUS)
    assert bench.wait(lambda: late)[0].read_only

    with MapFile(hall_map, read_only=True) as stored:
        bench.wait(lambda: LastPoses(stored).by_robot)
    live.terminate()
    live.wait()
    bench.reports.clear()
    bench.start(*settings, stages=["camera", "place"])
    bench.wait(lambda: robot.state == "initialising" and robot.statuses[-1].map)
    tf.clear()
    odometry = frames[0][1]

    def has_transform():
        bench.player.publish(next(iter(messages_of([odometry]))))
        return bench.player.spin(0.2, lambda: tf)

    bench.wait(has_transform)
    assert trip.error(-1, transform_of(tf[-1]) @ odometry.T_odom_body) < 0.15
    assert robot.state == "initialising"
    assert hashlib.sha256(hall_map.read_bytes()).digest() == digest


def test_a_robot_changes_floors_and_modes(bench, hall_map, tmp_path):
    ground, upper = shutil.copy(hall_map, tmp_path / "ground.db"), tmp_path / "upper.db"
    trip = Trip.along(stretch(1.1, 30))
    below, above, robot = trip.frames(), trip.frames(scene=hall(1)), Robot(bench)
    bench.start_all(f"map.path:={ground}", "map.read_only:=true", *SETTINGS)

    def switch(path, read_only):
        answer = bench.call(OpenMap, "open_map", path=str(path), read_only=read_only)
        assert answer.success, answer.message
        bench.wait(lambda: robot.statuses[-1].map in answer.message and robot.statuses[-1].read_only == read_only)
        return robot.wait_for("initialising")

    def drive(frames):
        for events in frames:
            robot.step(events)
        robot.wait_for("tracking")

    robot.begin(below[:6])
    robot.wait_for("tracking")
    (tmp_path / "notes.txt").write_text("no map" * 1000)
    for path, read_only in [("missing.db", True), ("notes.txt", False), ("", False)]:
        assert not bench.call(OpenMap, "open_map", path=str(tmp_path / path), read_only=read_only).success
    with MapFile(ground):
        assert "already being written" in bench.call(OpenMap, "open_map", read_only=False).message
    robot.wait_for("initialising")
    drive(below[6:9])
    with MapFile(ground, read_only=True) as stored:
        bench.wait(
            lambda: any(trip.error(8, last.region.T_map_body) < 0.2 for last in LastPoses(stored).by_robot.values())
        )

    assert switch(upper, False).has_pose
    assert "no keyframe" in bench.call(OpenMap, "open_map", read_only=True).message
    drive(above[9:21])
    assert distance(between(above[20][0].T_odom_body, robot.T_map_body)) < 0.2
    assert switch("", True).has_pose
    drive(above[21:23])
    assert distance(between(above[22][0].T_odom_body, robot.T_map_body)) < 0.2
    with MapFile(upper, read_only=True) as stored:
        assert len(stored) == len(stored.corrected()) == 12

    switch(ground, False)
    bench.wait(lambda: robot.T_map_body is not None and trip.error(8, robot.T_map_body) < 0.2)
    drive(below[23:])
    assert trip.error(-1, robot.T_map_body) < 0.2
    with MapFile(ground, read_only=True) as stored:
        assert len({pose.id.session for pose in stored.poses()}) == 2
        bench.wait(stored.last_poses)
