"""H.264 and H.265 streams."""

from fractions import Fraction

import av
import numpy as np


def video_packets(images, encoder="libx264", b_frames=0):
    """From grey images of 320 x 240 pixels, with a keyframe every eight. A packet's `pts` is its image's index."""
    codec = av.CodecContext.create(encoder, "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 320, 240, "yuv420p", Fraction(1, 10)
    settings = f"keyint=8:min-keyint=8:scenecut=0:open-gop=0:b-adapt=0:bframes={b_frames}:repeat-headers=1:qp=16"
    threads = ":log-level=none:pools=none:frame-threads=1" if encoder == "libx265" else ":threads=1"
    codec.options = {"preset": "ultrafast", f"{encoder[3:]}-params": settings + threads}
    packets = []
    for index, image in enumerate(images):
        picture = av.VideoFrame.from_ndarray(np.dstack([image] * 3), "rgb24")
        picture.pts = index
        packets += codec.encode(picture)
    return packets + codec.encode(None)
