"""H.264 and H.265 topics. A packet builds on those before it, so all are decoded in order, unlike other images."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.pixels import MAX_IMAGE_PIXELS, check_bytes, check_size
from loop_closure_ros.recordings.messages.reading import stamp_of

START_CODES = (b"\0\0\1", b"\0\0\0\1")  # Annex B of both standards.
# The unit that opens a keyframe tells the codec. Labels do not: depthai-ros calls H.265 "libx264" by default.
PARAMETER_SETS = {"hevc": re.compile(rb"\0\0\x01\x40\x01"), "h264": re.compile(rb"\0\0\x01[\x27\x47\x67]")}
MAX_REORDERING = 16  # Pictures that either standard lets a decoder hold back.
NO_PICTURE = "the video packet gives no picture; decoding starts at the next H.264 or H.265 keyframe"
NO_DECODER = (
    "H.264 and H.265 need the extra `video` (PyAV); in the folder of loop_closure_ros, run: pip install '.[video]'"
)


@dataclass(frozen=True)
class Picture:
    """Stands in for a packet as an image message: its header, and what it decoded to or else why not."""

    header: Any
    decoded: Any = None  # An av.VideoFrame.
    fault: str = NO_PICTURE
    format: str = "video"

    def grey(self) -> Array:
        if self.decoded is None:
            raise InputError(self.fault)
        check_size(self.decoded.width, self.decoded.height)
        return self.decoded.to_ndarray(format="gray").copy()


def is_video_packet(message: Any) -> bool:
    """An FFMPEGPacket, or a CompressedImage that holds an elementary stream."""
    if hasattr(message, "pts"):
        return True
    if not hasattr(message, "format") or "compressedDepth" in message.format:
        return False
    return bytes(message.data[:4]).startswith(START_CODES)


class VideoDecoder:
    """For the messages of one topic. Each packet gives one Picture, in the order of display; other messages pass."""

    def __init__(self) -> None:
        self._codec: Any = None
        self._packets = 0
        self._pending: dict[int, Picture] = {}  # By packet number, those that the decoder has not given yet.

    def decode(self, message: Any) -> list[Any]:
        if not is_video_packet(message):
            return [message]
        try:
            import av
        except ImportError:
            return [Picture(message.header, fault=NO_DECODER)]
        self._packets += 1
        self._pending[self._packets] = Picture(message.header)
        try:
            check_bytes(len(message.data))
            data = bytes(message.data)
            self._follow_codec(data)
            if self._codec is None or not data:
                return self._give_up(list(self._pending))
            packet = av.Packet(len(data))  # Allocated with the padding that the decoder reads past the end.
            packet.update(data)
            packet.pts = self._packets
            pictures = self._pictures(self._codec.decode(packet))
        except (InputError, av.FFmpegError) as error:
            return self._give_up(list(self._pending), f"the video packet cannot be decoded: {error}")
        return self._give_up(list(self._pending)[: -MAX_REORDERING - 1]) + pictures

    def finish(self) -> list[Picture]:
        """The stream has ended: the pictures that the decoder still holds."""
        if not self._pending:
            return []
        pictures = self._pictures(self._codec.decode(None))
        return pictures + self._give_up(list(self._pending))

    def _follow_codec(self, data: bytes) -> None:
        import av

        for name, parameter_set in PARAMETER_SETS.items():
            if (self._codec is None or self._codec.name != name) and parameter_set.search(data):
                self._codec = av.CodecContext.create(name, "r")
                self._codec.thread_count = 1  # More threads would hold pictures back.
                self._codec.options = {"max_pixels": str(MAX_IMAGE_PIXELS)}
                return

    def _pictures(self, frames: list[Any]) -> list[Picture]:
        pictures = []
        for frame in frames:
            if frame.pts not in self._pending:
                continue
            header = self._pending.pop(frame.pts).header
            if frame.is_corrupt:
                picture = Picture(header, fault="the video's picture is damaged")
            else:
                picture = Picture(header, frame, format=self._codec.name)
            skipped = [
                number
                for number, earlier in self._pending.items()
                if number < frame.pts and stamp_of(earlier) <= stamp_of(picture)
            ]
            pictures += [*self._give_up(skipped), picture]
        return pictures

    def _give_up(self, numbers: list[int], fault: str = NO_PICTURE) -> list[Picture]:
        return [Picture(self._pending.pop(number).header, fault=fault) for number in numbers]


def with_video_decoded(callback: Callable[[Any], None]) -> Callable[[Any], None]:
    """Wrap the callback of an image topic, so that it gets a Picture in place of each packet."""
    decoder = VideoDecoder()

    def on_message(message: Any) -> None:
        for image in decoder.decode(message):
            callback(image)

    return on_message
