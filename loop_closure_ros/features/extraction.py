"""From a keyframe to the features that may count towards a loop."""

from collections import defaultdict
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import cv2

from loop_closure_ros.errors import InputError, ParameterError
from loop_closure_ros.features.depth import measured_inverse_depths
from loop_closure_ros.features.fixed import FixedFeatures
from loop_closure_ros.features.kinds import TYPES
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.camera import MAX_CAMERAS
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.pixels import read_image
from loop_closure_ros.records.keyframes import Features, Keyframe, View


class Extractor:
    def __init__(self, config: Config) -> None:
        self._fixed: defaultdict[tuple[str, int], FixedFeatures] = defaultdict(FixedFeatures)  # By robot and camera.
        self.configure(config)

    def configure(self, config: Config) -> None:
        masks = [read_mask(config.of_camera(view).features.mask, view) for view in range(MAX_CAMERAS)]
        self._detect = import_module(TYPES[config.features.type].module, __package__).make_detector(config)
        self.kind = config.feature_kind
        self._masks = masks
        self._metric_odometry = config.odometry.metric

    def view(self, keyframe: Keyframe) -> View:
        height, width = keyframe.image.shape
        view = View(keyframe.pose, (width, height), keyframe.camera, self.extract(keyframe))
        return view.with_unit(self._metric_odometry)

    def extract(self, keyframe: Keyframe, fixed: FixedFeatures | None = None) -> Features:
        """Keyframes that do not come in their camera's order need a `fixed` of their own."""
        image = keyframe.image
        mask = self._masks[keyframe.pose.view]
        if mask is not None:
            mask = cv2.resize(mask, image.shape[::-1], interpolation=cv2.INTER_NEAREST)
        fixed = fixed or self._fixed[keyframe.pose.id.robot, keyframe.pose.view]
        features = fixed.removed(image, self._detect(image, mask), keyframe.pose.id.number)
        return replace(features, inverse_depths=measured_inverse_depths(keyframe, features), kind=self.kind)


def read_mask(name: str, view: int = 0) -> Array | None:
    """The mask that a camera's parameter names, as 0 and 255."""
    if not name:
        return None
    parameter = f"rig.camera{view}.mask" if view else "features.mask"
    path = Path(name).expanduser()
    if not path.is_file():
        raise ParameterError(f"parameter {parameter} names {name}, which is not an image file")
    try:
        mask = read_image(path, cv2.IMREAD_GRAYSCALE)
    except InputError as error:
        raise ParameterError(f"parameter {parameter} names {name}, which is no usable image: {error}") from None
    if not mask.any():
        raise ParameterError(f"the mask {name} is black all over, which leaves no room for features")
    return cv2.threshold(mask, int(mask.max()) // 2, 255, cv2.THRESH_BINARY)[1]  # JPEG's black is not quite 0.
