"""Parameters of the camera stage."""

from dataclasses import dataclass, fields

from loop_closure_ros.parameters.declare import param


@dataclass(frozen=True)
class KeyframeParameters:
    keep_all: bool = param(False, "Make every frame a keyframe, as benchmarks need.")
    min_distance: float = param(
        0.05, "Metres that odometry must report since the last keyframe, unless it turned.", (0.0, 1000.0)
    )
    min_angle: float = param(
        0.05, "Radians that odometry must report since the last keyframe, unless it moved.", (0.0, 3.0)
    )
    min_shift: float = param(
        0.04, "How far the view must have shifted since the last keyframe, as a share of the image's size.", (0.0, 0.2)
    )
    max_rate: float = param(5.0, "Most frames a second that are considered as keyframes.", (0.01, 1000.0))
    triggered: bool = param(False, "Make keyframes only at the stamps sent to the trigger topic.", read_only=True)


@dataclass(frozen=True)
class RigCameraParameters:
    image: str = param("", "Image topic of this further camera; empty if there is none.", read_only=True)
    camera_info: str = param("", "As topics.camera_info.", read_only=True)
    depth: str = param("", "As topics.depth; empty for none.", read_only=True)
    right_image: str = param("", "As topics.right_image; empty for none.", read_only=True)
    calibration: str = param("", "A file to use instead of CameraInfo.", read_only=True)
    mount: str = param("", "As odometry.mount.", read_only=True)
    image_delay: float = param(0.0, "As odometry.image_delay.", (-10.0, 10.0), read_only=True)
    mask: str = param("", "As features.mask.")


@dataclass(frozen=True)
class RigParameters:
    """Camera 0 is described as a robot's only camera is."""

    camera1: RigCameraParameters = RigCameraParameters()
    camera2: RigCameraParameters = RigCameraParameters()
    camera3: RigCameraParameters = RigCameraParameters()
    camera4: RigCameraParameters = RigCameraParameters()
    camera5: RigCameraParameters = RigCameraParameters()


MAX_CAMERAS = 1 + len(fields(RigParameters))


@dataclass(frozen=True)
class OdometryParameters:
    source: str = param(
        "auto",
        "Where odometry comes from; auto prefers the topic or file to TF.",
        choices=("auto", "topic", "tf", "none"),
        read_only=True,
    )
    odom_frame: str = param("odom", "Fixed frame of odometry that comes from TF.", read_only=True)
    body_frame: str = param("base_link", "Moving frame of odometry whose messages name none.", read_only=True)
    wait: float = param(1.0, "Seconds that an image waits for its odometry, calibration or trigger.", (0.0, 10.0))
    metric: bool = param(True, "False if the odometry's unit is arbitrary, as from one camera.", read_only=True)
    image_delay: float = param(
        0.0, "Seconds by which the images are stamped later than the odometry.", (-10.0, 10.0), read_only=True
    )
    mount: str = param(
        "", "The optical frame in the odometry's child frame, as 'x y z qx qy qz qw'; from TF if empty.", read_only=True
    )
    translation_drift: float = param(
        0.02, "First guess of the odometry's position error, in metres per metre moved.", (0.0001, 1.0)
    )
    rotation_drift: float = param(
        0.02, "First guess of its rotation error, in radians per radian turned.", (0.0001, 1.0)
    )
    heading_drift: float = param(0.002, "First guess of its rotation error, in radians per metre moved.", (0.0, 1.0))
