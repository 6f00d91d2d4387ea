"""A session's latest steps, kept so that they can be judged again once more is known of the set-up."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from loop_closure_ros.geometry.poses import distance
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.tracking.self_checks import MIN_STEPS, WRONG_MOUNT, SelfChecks
from loop_closure_ros.tracking.steps import Step
from loop_closure_ros.tracking.visual_odometry import camera_motion

WINDOW = 128  # Steps that can be judged again.
MAX_BLOCKED = 20  # Keyframes that one step may span, around something that stood in the way.
CHECK_GROWTH = 1.5  # The self-checks run each time that the session has grown by this factor, or by WINDOW.
EARLY_STEPS = 32  # Up to here, the odometry's noise is learned so fast that each check revises the edges.
MOUNT_CHANGE = 0.01  # Radians or metres. Stored keyframes take a refined mount if it differs by more.


@dataclass(frozen=True)
class Revision:
    """The recent keyframes and steps, with the set-up that the self-checks have found."""

    poses: dict[KeyframeId, KeyframePose]
    steps: list[Step]
    mounts_changed: bool
    invalidates_loops: bool  # The set-up was so wrong that the session's loops are too.


class History:
    def __init__(self, checks: SelfChecks) -> None:
        self.steps: deque[Step] = deque(maxlen=WINDOW)
        self._checks = checks
        self._given: deque[KeyframePose] = deque(maxlen=WINDOW + MAX_BLOCKED)  # As they came, with their mounts.
        self._step_count = -1  # The first keyframe ends no step.
        self._next_check = MIN_STEPS

    @property
    def is_early(self) -> bool:
        return self._step_count <= EARLY_STEPS

    def add(self, given: KeyframePose) -> KeyframePose:
        """Take a keyframe as it came, and return it with its real mount."""
        mended = self._checks.mended(given, self._given)
        self._given.append(given)
        self._step_count += 1
        return mended

    def review(self) -> Revision | None:
        """Run the self-checks if they are due. None if the edges may stay as they are."""
        if self._step_count < self._next_check:
            return None
        self._next_check = min(round(CHECK_GROWTH * self._step_count), self._step_count + WINDOW)

        given = {pose.id: pose for pose in self._given}
        steps = [step for step in self.steps if step.older.id in given]
        was_trusted = self._checks.trusted
        self._checks.check(_with_poses(steps, given))

        order = list(self._given)
        poses = {pose.id: self._checks.mended(pose, order[: max(index, 2)]) for index, pose in enumerate(order)}
        changes = [np.abs(poses[step.newer.id].T_body_camera - step.newer.T_body_camera).max() for step in steps]
        largest_change = max(changes, default=0)
        invalidates_loops = largest_change > WRONG_MOUNT or was_trusted != self._checks.trusted
        mounts_changed = largest_change > MOUNT_CHANGE or invalidates_loops
        if not mounts_changed and not self.is_early:
            return None
        return Revision(poses, _with_poses(steps, poses), mounts_changed, invalidates_loops)


def at_odometry_scale(step: Step) -> Step:
    """One camera's unit has followed the odometry through a wrong set-up, so only the step's direction is kept."""
    motion = camera_motion(step.older, step.newer)
    if step.image_motion is None or motion is None or not distance(step.image_motion.T_older_newer):
        return step
    T_older_newer = step.image_motion.T_older_newer.copy()
    T_older_newer[:3, 3] *= distance(motion) / distance(T_older_newer)
    return replace(step, image_motion=replace(step.image_motion, T_older_newer=T_older_newer, scale=1.0))


def without_images(step: Step) -> Step:
    return replace(step, image_motion=None, broken=False, rough_rotation=None, odometry_unit=1.0)


def _with_poses(steps: list[Step], poses: dict[KeyframeId, KeyframePose]) -> list[Step]:
    return [replace(step, older=poses[step.older.id], newer=poses[step.newer.id]) for step in steps]
