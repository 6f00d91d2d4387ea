"""The images of one moment: where each was taken, and which of them are worth a view."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import IDENTITY, Array, Pose, between
from loop_closure_ros.intake.locator import Location
from loop_closure_ros.intake.rig.reports import report_camera
from loop_closure_ros.intake.selection import MIN_SHARE_WHEN_FAR
from loop_closure_ros.intake.thumbnail import Thumbnail
from loop_closure_ros.intake.working_size import to_working_size
from loop_closure_ros.records.inputs import NANOSECONDS, Frame, Pixels
from loop_closure_ros.records.keyframes import Keyframe, KeyframePose, Lag
from loop_closure_ros.warning_log import WarningLog

MAX_LAG_WITHOUT_ODOMETRY = 60 * NANOSECONDS // 1000  # Tracking bridges it at a constant velocity.
STILL = 0.004  # Of the image's size. A landmark that has shifted by less stands still.
PERSISTENT = 8  # Times in a row that a camera is left out, after which that is reported.


@dataclass(eq=False)
class Shot:
    """One camera's frame, with where it was taken. Pixels are touched only on demand."""

    frame: Frame
    location: Location

    @cached_property
    def pixels(self) -> Pixels:
        return self.frame.load()

    @cached_property
    def image(self) -> Array:
        return to_working_size(self.pixels.image)

    @cached_property
    def thumbnail(self) -> Thumbnail:
        return Thumbnail(self.image, self.frame.camera)

    @property
    def T_odom_camera(self) -> Pose | None:
        T_odom_body = self.location.T_odom_body
        return None if T_odom_body is None else T_odom_body @ self.location.T_body_camera

    def as_view_of(self, pose: KeyframePose) -> Keyframe:
        """The body's motion from the keyframe's stamp to the image's becomes part of the camera's mount."""
        lag = Lag(self.frame.stamp - pose.stamp, IDENTITY)
        T_body_camera = self.location.T_body_camera
        if lag.nanoseconds and pose.T_odom_body is not None and self.location.T_odom_body is not None:
            lag = replace(lag, T_body_then=between(pose.T_odom_body, self.location.T_odom_body))
            T_body_camera = lag.T_body_then @ T_body_camera
        return Keyframe(replace(pose, T_body_camera=T_body_camera, view=self.frame.view), self.image, lag=lag)


def readable(shots: Sequence[Shot], warnings: WarningLog) -> list[Shot]:
    """Those whose images can be used. Raises if there is none."""
    found = []
    for shot in shots:
        try:
            _ = shot.image
            found.append(shot)
        except InputError as error:
            if shot is shots[-1] and not found:
                raise
            warnings.report("refused images", str(error))
    return found


class RigViews:
    """Decides which cameras give a view, and reports those that keep failing to."""

    def __init__(self, warnings: WarningLog) -> None:
        self._warnings = warnings
        self._last_views: dict[int, Thumbnail] = {}
        self._too_late: Counter[int] = Counter()  # Moments in a row, by camera.
        self._left_out: Counter[int] = Counter()  # Keyframes in a row.

    def joinable(self, lead: Shot, others: Sequence[Shot]) -> list[Shot]:
        """Those whose pose is known in the same body frame and the same stretch of odometry as the lead's."""
        joined = []
        for shot in others:
            view = shot.frame.view
            location = shot.location
            is_late = location.stretch is None and abs(shot.frame.stamp - lead.frame.stamp) > MAX_LAG_WITHOUT_ODOMETRY
            self._too_late[view] = self._too_late[view] + 1 if is_late else 0
            if location.body_frame != lead.location.body_frame or location.is_unmounted:
                self._report(shot, "has no mount of its own: give it a frame in TF, or set its mount")
            elif location.stretch is lead.location.stretch and not is_late:
                joined.append(shot)
            elif self._too_late[view] >= PERSISTENT:
                milliseconds = MAX_LAG_WITHOUT_ODOMETRY // 1_000_000
                self._report(shot, f"is stamped over {milliseconds} ms from the others, which takes odometry")
        return joined

    def clear(self, shots: Sequence[Shot], differing: Shot | None) -> list[Shot]:
        """At least one. A camera that is covered or frozen shows nothing, or the same while the others' views move.

        Such a view would match itself anywhere. `differing` is known to have changed.
        """
        textured = [shot for shot in shots if not shot.thumbnail.blank]
        moving = [shot for shot in textured if shot is differing or self._has_changed(shot)]
        if not moving:
            return [shot for shot in textured if self._left_out[shot.frame.view] < PERSISTENT] or list(shots)
        for shot in shots:
            view = shot.frame.view
            self._left_out[view] = 0 if shot in moving else self._left_out[view] + 1
            if shot in moving:
                self._last_views[view] = shot.thumbnail
            elif self._left_out[view] >= PERSISTENT:
                self._report(
                    shot, "is blocked, covered or frozen: its view is blank, or stands still while others move"
                )
        return moving

    def _has_changed(self, shot: Shot) -> bool:
        last = self._last_views.get(shot.frame.view)
        return last is None or last.share_moved(shot.thumbnail, STILL) >= MIN_SHARE_WHEN_FAR

    def _report(self, shot: Shot, problem: str) -> None:
        report_camera(self._warnings, shot.frame.view, shot.frame.optical_frame, problem)
