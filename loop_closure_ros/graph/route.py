"""The keyframes that one stretch of unbroken odometry joins, and their corrected poses."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate, takewhile

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, between, inverse
from loop_closure_ros.graph import stacks
from loop_closure_ros.graph.edges import Edge
from loop_closure_ros.graph.noise import BIAS_SIZE, NoiseModel, bias_variances
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose

Name = tuple[str, int]


def odometry_of(keyframe: KeyframePose) -> Pose:
    assert keyframe.T_odom_body is not None
    return keyframe.T_odom_body


class Route:
    """Poses past the last optimised one follow from odometry, and are worked out only when asked for."""

    def __init__(self, model: NoiseModel) -> None:
        self.model = model
        self.keyframes: list[KeyframePose] = []
        self.numbers: list[int] = []
        self.bias = np.zeros(BIAS_SIZE)
        self.bias_covariance = np.diag(bias_variances(self.bias, np.eye(BIAS_SIZE), with_scale=False))
        self.root = self  # The route whose frame this one's poses are in.
        self.fixed = False
        self._poses: list[Pose] = []

    def __len__(self) -> int:
        return len(self.numbers)

    def __contains__(self, number: int) -> bool:
        return (index := self.index(number)) < len(self) and self.numbers[index] == number

    def index(self, number: int) -> int:
        return bisect_left(self.numbers, number)

    def insert(self, keyframe: KeyframePose) -> None:
        index = self.index(keyframe.id.number)
        if index < len(self._poses) or not self._poses:
            near = max(index - 1, 0)
            T_odom_body = odometry_of(keyframe)
            if self._poses:
                self._poses.insert(index, self._poses[near] @ between(odometry_of(self.keyframes[near]), T_odom_body))
            else:
                self._poses.append(T_odom_body)
        self.keyframes.insert(index, keyframe)
        self.numbers.insert(index, keyframe.id.number)

    def start_from(self, corrected: Mapping[KeyframeId, Pose]) -> None:
        """Take the poses of the leading keyframes from an earlier result."""
        if known := list(takewhile(lambda keyframe: keyframe.id in corrected, self.keyframes)):
            self._poses = [corrected[keyframe.id] for keyframe in known]

    def retain(self, indices: list[int]) -> None:
        """Forget every other keyframe."""
        self._reckon(len(self))
        self._poses = [self._poses[index].copy() for index in indices]
        self.keyframes = [self.keyframes[index] for index in indices]
        self.numbers = [self.numbers[index] for index in indices]

    def pose(self, number: int) -> Pose:
        self._reckon((index := self.index(number)) + 1)
        return self._poses[index]

    def poses(self, start: int = 0, stop: int | None = None) -> Array:
        self._reckon(len(self) if stop is None else stop)
        return np.array(self._poses[start:stop])

    def by_id(self) -> Iterator[tuple[KeyframeId, Pose]]:
        self._reckon(len(self))
        return zip((keyframe.id for keyframe in self.keyframes), self._poses, strict=True)

    def place(self, poses: Array, start: int = 0) -> None:
        """Set the poses from index `start` on. Any keyframes after them follow by odometry."""
        self._poses[start:] = poses

    def replace(self, poses: Array, start: int) -> None:
        """Set some poses, and leave those after them."""
        self._poses[start : start + len(poses)] = poses

    def move(self, transform: Pose) -> None:
        self.place(transform @ np.array(self._poses))

    def bias_prior(self) -> Array:
        """Variances about zero."""
        return bias_variances(self.bias, self.bias_covariance, with_scale=self.root.fixed)

    def correction(self) -> Pose:
        """T_map_odom at the newest keyframe."""
        return self.pose(self.numbers[-1]) @ inverse(odometry_of(self.keyframes[-1]))

    def trajectory(self, stamps: Array, odometry: Array) -> Array:
        """Correct any odometry poses, blending the corrections of the keyframes on either side."""
        times = np.array([keyframe.stamp for keyframe in self.keyframes])
        corrections = self.poses() @ stacks.inverses(np.array([keyframe.T_odom_body for keyframe in self.keyframes]))
        after = np.searchsorted(times, stamps, side="right")
        before, after = np.maximum(after - 1, 0), np.minimum(after, len(self) - 1)
        share = np.clip((stamps - times[before]) / np.maximum(times[after] - times[before], 1), 0, 1)
        early, late = corrections[before] @ odometry, corrections[after] @ odometry
        return stacks.shifted(early, share[:, None] * stacks.differences(late, early))

    def edges(self) -> list[Edge]:
        steps, ids = self.model.steps(self.keyframes), [keyframe.id for keyframe in self.keyframes]
        rows = zip(ids, ids[1:], steps.unbiased(self.bias)[1:], steps.covariances[1:], strict=False)
        return [Edge(source, target, "odometry", motion, covariance) for source, target, motion, covariance in rows]

    def _reckon(self, stop: int) -> None:
        if (known := len(self._poses)) >= stop:
            return
        if self._poses[-1] is self.keyframes[known - 1].T_odom_body:  # Nothing has corrected the route yet.
            self._poses += map(odometry_of, self.keyframes[known:stop])
        else:
            motions = self.model.steps(self.keyframes[known - 1 : stop]).unbiased(self.bias)
            self._poses[known - 1 :] = accumulate(motions[1:], np.matmul, initial=self._poses[-1])
