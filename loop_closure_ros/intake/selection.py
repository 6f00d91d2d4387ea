"""Choosing keyframes: the robot has moved, and the view shows it.

Odometry alone jitters and drifts at rest, and knows nothing of how far away the scene is. The view alone changes when
someone walks past.
"""

from loop_closure_ros.geometry.poses import Pose, angle, between, distance
from loop_closure_ros.intake.thumbnail import Thumbnail
from loop_closure_ros.parameters.camera import KeyframeParameters

MIN_SHARE = 0.4  # Of the view. A passer-by covers less; the sky and a bonnet leave more.
FAR_FACTOR = 10  # So many times the least motion is no jitter, and needs less proof from the view.
MIN_SHARE_WHEN_FAR = 0.15


class Selector:
    """Compares one camera's frames with the last keyframe of one session."""

    def __init__(self, metric: bool) -> None:
        self._metric = metric
        self._T_odom_camera: Pose | None = None
        self._thumbnail: Thumbnail | None = None

    def has_moved(self, T_odom_camera: Pose | None, parameters: KeyframeParameters, factor: float = 1) -> bool:
        """False only if odometry rules the frame out, so that its pixels need not be touched."""
        if T_odom_camera is None or self._T_odom_camera is None:
            return True
        motion = between(self._T_odom_camera, T_odom_camera)
        if angle(motion) >= factor * parameters.min_angle:
            return True
        if not self._metric:  # No length is far, and any may be enough.
            return factor == 1 and distance(motion) > 0
        return distance(motion) >= factor * parameters.min_distance

    def note(self, T_odom_camera: Pose | None, thumbnail: Thumbnail | None) -> None:
        """Take note of a keyframe. One that was chosen by other means needs no thumbnail."""
        self._thumbnail = thumbnail
        if T_odom_camera is not None:
            self._T_odom_camera = T_odom_camera

    def differs(self, thumbnail: Thumbnail, T_odom_camera: Pose | None, parameters: KeyframeParameters) -> bool:
        """Whether a frame that has moved is worth a keyframe."""
        first_with_odometry = T_odom_camera is not None and self._T_odom_camera is None
        if self._thumbnail is None or first_with_odometry:
            return True
        far = T_odom_camera is not None and self.has_moved(T_odom_camera, parameters, FAR_FACTOR)
        if thumbnail.blank:
            return far
        share = self._thumbnail.share_moved(thumbnail, parameters.min_shift)
        return share >= (MIN_SHARE_WHEN_FAR if far else MIN_SHARE)
