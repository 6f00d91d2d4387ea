"""Parameters that only the nodes use."""

from dataclasses import dataclass

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class TopicParameters:
    image: str = param("image", "Image or CompressedImage of the camera, or of the left one of a pair.", read_only=True)
    camera_info: str = param("", "Its CameraInfo; if empty, camera_info beside the image topic.", read_only=True)
    depth: str = param("depth", "Depth that is registered to the camera.", read_only=True)
    right_image: str = param("right/image", "The right camera of a stereo pair.", read_only=True)
    right_camera_info: str = param("", "Its CameraInfo; if empty, camera_info beside it.", read_only=True)
    odometry: str = param("odom", "Odometry or PoseStamped.", read_only=True)
    lens: str = param(
        "auto",
        "Whether the images are rectified already; auto says so if their topic's name holds 'rect' or 'undistorted'.",
        choices=("auto", "raw", "rectified"),
        read_only=True,
    )
    depth_scale: float = param(
        0.0,
        "Units per metre of 16-bit depth; 0 takes the calibration file's, or else millimetres.",
        (0.0, 1_000_000.0),
        read_only=True,
    )


@dataclass(frozen=True)
class FrameParameters:
    map: str = param("map", "Frame of the corrected poses, and parent of the odometry's frame on /tf.", read_only=True)


@dataclass(frozen=True)
class LinkParameters:
    station: str = param(
        "", "Namespace of the place node, where it is not the camera node's own, as on a base station.", read_only=True
    )
    compress: bool = param(False, "Send keyframes as JPEG, for a slow link.")
