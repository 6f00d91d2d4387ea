"""One layer of a pretrained convolutional network as a whole-image descriptor (Hou, Zhang and Zhou 2015)."""

import cv2
import numpy as np

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.networks.device import choose_device, half_precision
from loop_closure_ros.networks.extra import learned_extra
from loop_closure_ros.networks.hub import load_hub_model
from loop_closure_ros.networks.inputs import as_imagenet
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.indexes.dense import DenseBackend, whole_image
from loop_closure_ros.records.keyframes import Features, Keyframe

with learned_extra():
    import torch

SIZE = (224, 128)  # Width and height.
GRID = (2, 4)  # Rows and columns.


class Cnn(DenseBackend):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        name = config.cnn.model
        layer = config.cnn.layer
        self._device = choose_device(config)
        model = load_hub_model(name, config)
        stem = getattr(model, "embedder", None) or getattr(model, "embeddings", None)
        stages = getattr(getattr(model, "encoder", None), "stages", None)
        if stem is None or stages is None:
            raise ParameterError(f"cnn.model {name} is a {type(model).__name__}, not a ResNet, RegNet or ConvNeXt")
        if layer > len(stages):
            raise ParameterError(f"cnn.layer must be from 0 to {len(stages)} for {name}, not {layer}")
        layers = torch.nn.Sequential(stem, *stages[:layer], torch.nn.AdaptiveAvgPool2d(GRID))
        self._network = layers.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def settings(self) -> object:
        return self.config.cnn

    def describe(self, keyframe: Keyframe, features: Features) -> Array:
        grey = cv2.resize(keyframe.image, SIZE, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        batch = torch.from_numpy(as_imagenet(grey)).to(self._device, memory_format=torch.channels_last)
        with torch.inference_mode(), half_precision(self._device):
            vector = self._network(batch).float().cpu().numpy().ravel()
        return whole_image(vector, features)
