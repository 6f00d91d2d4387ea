"""Watching the view while no keyframes come.

The odometry of a robot that is carried says that it rests, and a lost robot at rest has no reason to take a keyframe.
"""

from collections.abc import Callable

from loop_closure_ros.intake.selection import MIN_SHARE
from loop_closure_ros.intake.thumbnail import Thumbnail
from loop_closure_ros.intake.working_size import to_working_size
from loop_closure_ros.records.inputs import NANOSECONDS, Frame
from loop_closure_ros.records.keyframes import Keyframe
from loop_closure_ros.records.localisation import Look, Retry

PERIOD = NANOSECONDS
SHIFT = 0.04  # Of the image's size. A landmark that has shifted further has moved.
ANOTHER_VIEW = 0.75  # Share of the landmarks. People who pass by leave more than the rest.
FEW_RETRIES = 3


class Lookout:
    """Once a second, it compares a frame that is no keyframe with the last keyframe.

    `retry` says whether the robot still wants to find itself. It is asked only then.
    """

    def __init__(self, retry: Callable[[], Retry]) -> None:
        self.look: Look | None = None
        self.view = 0  # The camera of a rig that is watched.
        self._retry = retry
        self._keyframe: Keyframe | None = None
        self._keyframe_view: Thumbnail | None = None
        self._previous_view: Thumbnail | None = None
        self._retried_view: Thumbnail | None = None
        self._retries = 0
        self._due = 0

    def note(self, keyframe: Keyframe) -> None:
        self.view = keyframe.pose.view
        self._keyframe = keyframe
        self._keyframe_view = None
        self._previous_view = None
        self._due = keyframe.pose.stamp + PERIOD

    def wants_keyframe(self, frame: Frame) -> bool:
        """True if the view has become another and stays so, or is worth another try."""
        if self._keyframe is None or frame.stamp < self._due:
            return False
        self._due = frame.stamp + PERIOD
        view = Thumbnail(to_working_size(frame.load().image))
        self._keyframe_view = self._keyframe_view or Thumbnail(self._keyframe.image)
        is_steady = _alike(self._previous_view or self._keyframe_view, view)
        self._previous_view = view
        is_unchanged = not view.blank and self._keyframe_view.share_moved(view, SHIFT) < ANOTHER_VIEW
        self.look = Look(self._keyframe.pose.id, frame.stamp, is_unchanged)
        if view.blank or frame.camera is None:
            return False
        if is_steady and not is_unchanged:
            return True
        retry = self._retry()
        return retry is Retry.ALWAYS or (retry is Retry.FEW and is_steady and self._take_retry(view))

    def _take_retry(self, view: Thumbnail) -> bool:
        if self._retried_view is None or not _alike(self._retried_view, view):
            self._retried_view = view
            self._retries = 0
        self._retries += 1
        return self._retries <= FEW_RETRIES


def _alike(earlier: Thumbnail, later: Thumbnail) -> bool:
    return earlier.share_moved(later, SHIFT) < MIN_SHARE
