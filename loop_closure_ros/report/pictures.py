"""The report's images, as data URIs."""

import base64
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.records.keyframes import KeyframeId
from loop_closure_ros.store.map_file import MapFile
from loop_closure_ros.verification.two_view import matched_pixels

THUMBNAIL_SIDE = 400
JPEG_QUALITY = 45
MAX_DRAWN_INLIERS = 150


def pair_key(query: KeyframeId, match: KeyframeId) -> str:
    return f"{query}:{match}"


def image_pairs(map_file: MapFile, pairs: Iterable[tuple[KeyframeId, KeyframeId]]) -> dict[str, Any]:
    """Each keyframe's thumbnail, and each pair's inliers as `x y x y` in thousandths of the image, match first."""
    thumbnails, inliers = {}, {}
    for query, match in pairs:
        for keyframe in (query, match):
            if str(keyframe) not in thumbnails:
                thumbnails[str(keyframe)] = _thumbnail(map_file.image(keyframe))
        views = map_file.view(match), map_file.view(query)
        shares = [(pixels + 0.5) / view.size for pixels, view in zip(matched_pixels(*views), views, strict=True)]
        drawn = np.hstack(shares)[:: len(shares[0]) // MAX_DRAWN_INLIERS + 1]
        inliers[pair_key(query, match)] = np.rint(1000 * drawn).astype(int).tolist()
    return {"thumbnails": thumbnails, "inliers": inliers}


def heat_map(matrix: Array) -> str:
    """Black is 0, and the brightest colour is the greatest value."""
    grey = np.clip(255 * matrix / (matrix.max() or 1), 0, 255).astype(np.uint8)
    return _data_uri(cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO), "png")


def _thumbnail(image: Array) -> str:
    scale = min(1, THUMBNAIL_SIDE / max(image.shape))
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    return _data_uri(
        cv2.resize(image, size, interpolation=cv2.INTER_AREA), "jpeg", cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY
    )


def _data_uri(image: Array, kind: str, *settings: int) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(cv2.imencode(f'.{kind}', image, settings)[1].data).decode()}"
