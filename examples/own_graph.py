"""Feed your own GTSAM graph from the nodes' messages. Run it beside them, started with `-p graph.enabled:=false`.

It follows one session of one robot, and prints the newest corrected position after each change of the loops.
"""

from contextlib import suppress
from itertools import pairwise

import gtsam
import numpy as np
import rclpy
from geometry_msgs.msg import Pose
from loop_closure_ros.msg import KeyframePose, LoopConstraint, Retraction
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

ROTATION_FIRST = np.ix_([3, 4, 5, 0, 1, 2], [3, 4, 5, 0, 1, 2])  # ROS puts the translation first, GTSAM the rotation.
ODOMETRY_NOISE = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([0.005, 0.02], 3))  # Radians and metres, for each step.
HUBER = gtsam.noiseModel.mEstimator.Huber(4.0)
QUEUE = 1000


def pose3(pose: Pose) -> gtsam.Pose3:
    p, q = pose.position, pose.orientation
    return gtsam.Pose3(gtsam.Rot3.Quaternion(q.w, q.x, q.y, q.z), np.array([p.x, p.y, p.z]))


class OwnGraph(Node):
    def __init__(self) -> None:
        super().__init__("own_graph")
        self.odometry: dict[int, gtsam.Pose3] = {}  # By keyframe number, which serves as GTSAM's key.
        self.loops: dict[str, gtsam.BetweenFactorPose3] = {}
        self.session: tuple[str, int] | None = None
        self.create_subscription(KeyframePose, "keyframe_poses", self.add_keyframe, QUEUE)
        self.create_subscription(LoopConstraint, "constraints", self.add_loop, QUEUE)
        self.create_subscription(Retraction, "retractions", self.retract, QUEUE)

    def add_keyframe(self, keyframe: KeyframePose) -> bool:
        self.session = self.session or (keyframe.id.robot, keyframe.id.session)
        usable = keyframe.has_odometry and self.session == (keyframe.id.robot, keyframe.id.session)
        if usable:
            self.odometry[keyframe.id.number] = pose3(keyframe.odom_pose)
        return usable

    def add_loop(self, loop: LoopConstraint) -> None:
        if loop.kind == LoopConstraint.METRIC and self.add_keyframe(loop.query) and self.add_keyframe(loop.match):
            noise = gtsam.noiseModel.Gaussian.Covariance(np.reshape(loop.covariance, (6, 6))[ROTATION_FIRST])
            robust = gtsam.noiseModel.Robust.Create(HUBER, noise)
            ends = loop.match.id.number, loop.query.id.number
            self.loops[loop.id] = gtsam.BetweenFactorPose3(*ends, pose3(loop.pose), robust)
            self.optimise()

    def retract(self, retraction: Retraction) -> None:
        if self.loops.pop(retraction.constraint_id, None):
            self.optimise()

    def optimise(self) -> None:
        graph, guess, keys = gtsam.NonlinearFactorGraph(), gtsam.Values(), sorted(self.odometry)
        graph.add(gtsam.NonlinearEqualityPose3(keys[0], self.odometry[keys[0]]))
        for before, after in pairwise(keys):
            step = self.odometry[before].between(self.odometry[after])
            graph.add(gtsam.BetweenFactorPose3(before, after, step, ODOMETRY_NOISE))
        for factor in self.loops.values():
            graph.add(factor)
        for key in keys:
            guess.insert(key, self.odometry[key])
        x, y, z = gtsam.LevenbergMarquardtOptimizer(graph, guess).optimize().atPose3(keys[-1]).translation()
        print(f"{len(self.loops)} loops: keyframe {keys[-1]} is at {x:.3f} {y:.3f} {z:.3f}", flush=True)


if __name__ == "__main__":
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # Its handlers end the context under a running callback.
    node = OwnGraph()
    with suppress(KeyboardInterrupt):
        while True:
            rclpy.spin_once(node, timeout_sec=0.2)  # Python takes Ctrl-C only between waits.
