"""The report's images, as data URIs."""

import base64
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from loop_closure_ros.features.correspondences import matched_pixels
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.intake.working_size import shrunk
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.keyframes import KeyframeId, View

THUMBNAIL_SIDE = 400
JPEG_QUALITY = 45
MAX_DRAWN_INLIERS = 150
MAX_KEPT = 256

Pair = tuple[KeyframeId, KeyframeId]  # Query and match.


class Album:
    """Pictures of keyframes. The map drops those that an older one covers, so a sample of the matched is kept here."""

    def __init__(self) -> None:
        self._kept: dict[KeyframeId, tuple[str, View]] = {}
        self._offered = 0
        self._stride = 1

    def offer(self, image: Array, view: View) -> None:
        if self._offered % self._stride == 0:
            self._kept[view.pose.id] = _thumbnail(image), view
        self._offered += 1
        if len(self._kept) > MAX_KEPT:
            self._kept, self._stride = dict(list(self._kept.items())[::2]), 2 * self._stride

    def available(self, map_file: MapFile, pairs: Iterable[Pair]) -> list[Pair]:
        return [
            pair
            for pair in pairs
            if all(keyframe in self._kept or _is_readable(map_file, keyframe) for keyframe in pair)
        ]

    def image_pairs(self, map_file: MapFile, pairs: Iterable[Pair]) -> dict[str, Any]:
        """Each keyframe's thumbnail, and each pair's inliers as `x y x y` in thousandths of the image, match first."""
        shown, inliers = {}, {}
        for query, match in pairs:
            for end in (query, match):
                if end not in shown:
                    shown[end] = self._kept.get(end) or (_thumbnail(map_file.image(end)), map_file.view(end))
            views = shown[match][1], shown[query][1]
            shares = [(pixels + 0.5) / view.size for pixels, view in zip(matched_pixels(*views), views, strict=True)]
            drawn = np.hstack(shares)[:: len(shares[0]) // MAX_DRAWN_INLIERS + 1]
            inliers[f"{query}:{match}"] = np.rint(1000 * drawn).astype(int).tolist()
        return {"thumbnails": {str(end): thumbnail for end, (thumbnail, _) in shown.items()}, "inliers": inliers}


def heat_map(matrix: Array) -> str:
    """Black is 0, and the brightest colour is the greatest value. The square root brings out the weaker revisits."""
    grey = (255 * np.sqrt(np.clip(matrix / (matrix.max() or 1), 0, 1))).astype(np.uint8)
    return _data_uri(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), "png")


def _is_readable(map_file: MapFile, keyframe: KeyframeId) -> bool:
    return keyframe in map_file and map_file.unless_damaged(map_file.jpeg, keyframe) is not None


def _thumbnail(image: Array) -> str:
    scale = min(1, THUMBNAIL_SIDE / max(image.shape))
    height, width = (round(side * scale) for side in image.shape)
    return _data_uri(shrunk(image, (width, height)), "jpeg", cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY)


def _data_uri(image: Array, kind: str, *settings: int) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(cv2.imencode(f'.{kind}', image, settings)[1].data).decode()}"
