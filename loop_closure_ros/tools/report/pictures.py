"""The report's images, as data URIs, within a fixed budget."""

import base64
import io
from collections.abc import Iterable, Sequence
from functools import partial
from tempfile import TemporaryFile
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.intake.working_size import shrunk
from loop_closure_ros.maps.encoding import unpack_image
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.records.keyframes import View, ViewId
from loop_closure_ros.tools.report.subject import ImagePair, ShownLoop, Subject

T = TypeVar("T")

THUMBNAIL_SIDE = 480
JPEG_QUALITY = 45
PICTURE_BYTES = 8_000_000  # For all thumbnails together. The more there are, the smaller each is.
MAX_PICTURES = 2500
MAX_LOOPS = 700  # Spread over the page, whose pictures and inliers come before all others.
MAX_SUSPECTS = 50  # Likewise: retracted loops, and those of the largest residual.
MAX_REJECTIONS = 400  # Likewise, of those that have inliers.
MAX_DRAWN_INLIERS = 80


class Thumbnail(NamedTuple):
    jpeg: bytes
    aspect: float  # Width over height.

    @property
    def uri(self) -> str:
        return _data_uri(self.jpeg, "jpeg")


class Album:
    """Thumbnails of a run's images, since the map drops some keyframes. They wait on the disk."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._entries: dict[ViewId, tuple[int, int, float]] = {}  # Offset, length and aspect.

    def close(self) -> None:
        self._file.close()

    def add(self, view: ViewId, image: Array) -> None:
        jpeg, aspect = _thumbnail(image, THUMBNAIL_SIDE)
        self._entries[view] = self._file.seek(0, io.SEEK_END), len(jpeg), aspect
        self._file.write(jpeg)

    def get(self, view: ViewId) -> Thumbnail | None:
        if view not in self._entries:
            return None
        offset, length, aspect = self._entries[view]
        self._file.seek(offset)
        return Thumbnail(self._file.read(length), aspect)


def drawn_inliers(pixels: Array, match: View, query: View) -> Array:
    """A sample of rows `x y x y`, the match first, from pixels to thousandths of each image's sides."""
    sample = pixels[:: len(pixels) // MAX_DRAWN_INLIERS + 1]
    return np.rint(1000 * (sample + 0.5) / (*match.size, *query.size)).astype(np.int16)


def featured_loops(subject: Subject) -> list[ShownLoop]:
    retracted = [loop for loop in subject.loops if loop.retraction is not None]
    return _spread(retracted, MAX_SUSPECTS) + subject.worst_fitting[:MAX_SUSPECTS] + _spread(subject.loops, MAX_LOOPS)


def featured_pairs(subject: Subject) -> list[ImagePair]:
    """Those that are sure of their pictures, and whose inliers are drawn."""
    closed = {(loop.pair.query, loop.pair.match) for loop in subject.loops}
    pairs = (attempt.pair for attempt in subject.attempts)
    rejected = [pair for pair in pairs if pair.inliers is not None and (pair.query, pair.match) not in closed]
    return [loop.pair for loop in featured_loops(subject)] + _spread(rejected, MAX_REJECTIONS)


def thumbnails(subject: Subject, map_file: MapFile, album: Album | None) -> dict[ViewId, Thumbnail]:
    """Of the featured pairs, and of as many other images as fit. Damaged ones are left out."""
    featured = _views(featured_pairs(subject))
    others = dict.fromkeys(pose.view_id for pose in subject.own_keyframes)
    others |= _views(attempt.pair for attempt in subject.attempts)
    wanted = [*featured, *_spread([view for view in others if view not in featured], MAX_PICTURES - len(featured))]

    found = {}
    budget = PICTURE_BYTES
    for done, view in enumerate(progress(wanted, "pictures")):
        thumbnail = (album and album.get(view)) or _stored_thumbnail(map_file, view)
        if thumbnail is not None:
            found[view] = _within(thumbnail, budget / (len(wanted) - done))
            budget -= len(found[view].jpeg)
    return found


def heat_map(matrix: Array) -> str:
    """Black is 0, and the brightest colour is the greatest value. The square root brings out the weaker revisits."""
    grey = (255 * np.sqrt(np.clip(matrix / (matrix.max() or 1), 0, 1))).astype(np.uint8)
    return _data_uri(cv2.imencode(".png", cv2.applyColorMap(grey, cv2.COLORMAP_INFERNO))[1].tobytes(), "png")


def _views(pairs: Iterable[ImagePair]) -> dict[ViewId, None]:
    return dict.fromkeys(view for pair in pairs for view in (pair.query, pair.match))


def _spread(items: Sequence[T], most: int) -> list[T]:
    return [items[k] for k in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _stored_thumbnail(map_file: MapFile, view: ViewId) -> Thumbnail | None:
    if view.keyframe not in map_file:
        return None
    image = map_file.unless_damaged(partial(map_file.image, view=view.view), view.keyframe)
    return None if image is None else _thumbnail(image, THUMBNAIL_SIDE)


def _within(thumbnail: Thumbnail, most_bytes: float) -> Thumbnail:
    """Shrunk to about that size. A JPEG's size falls more slowly than its area, nearly as its side to the 1.5."""
    if len(thumbnail.jpeg) <= most_bytes:
        return thumbnail
    image = unpack_image(thumbnail.jpeg)
    return _thumbnail(image, max(image.shape) * (max(most_bytes, 1000) / len(thumbnail.jpeg)) ** (1 / 1.5))


def _thumbnail(image: Array, longer_side: float) -> Thumbnail:
    height, width = image.shape
    scale = min(1, longer_side / max(width, height))
    small = shrunk(image, (max(1, round(width * scale)), max(1, round(height * scale))))
    jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY))[1]
    return Thumbnail(jpeg.tobytes(), round(width / height, 3))


def _data_uri(encoded: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(encoded).decode()}"
