"""Bags as robots record them: every image encoding, and every container, whole or damaged."""

import shutil
import struct
from dataclasses import fields, is_dataclass, replace

import cv2
import numpy as np
from rosbags.rosbag1 import Writer as Ros1Writer

from loop_closure_ros.recordings.bags.storage import message_types
from loop_closure_ros.recordings.bags.writer import make_message, write_messages
from loop_closure_ros.recordings.messages.writing import to_messages

COMPRESSED = "sensor_msgs/msg/CompressedImage"
BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")


def raw(image, encoding, header=None, padding=0, big_endian=False):
    height, width = image.shape[:2]
    stored = image.astype(image.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(stored.reshape(height, -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=255)
    layout = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": int(big_endian)}
    return make_message("sensor_msgs/msg/Image", header=header, encoding=encoding, data=rows.ravel(), **layout)


def compressed(image, suffix, form, header=None, prefix=b""):
    data = np.frombuffer(prefix + cv2.imencode(suffix, image)[1].tobytes(), np.uint8)
    return make_message(COMPRESSED, header=header, format=form, data=data)


def mosaic(bgr, pattern):
    image = np.empty(bgr.shape[:2], bgr.dtype)
    for index, colour in enumerate(pattern):
        row, column = divmod(index, 2)
        image[row::2, column::2] = bgr[row::2, column::2, "bgr".index(colour)]
    return image


def grey(bgr):
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)


def yuv(bgr, luma_first):
    chroma = np.full(bgr.shape[:2], 128, np.uint8)
    return np.dstack([grey(bgr), chroma] if luma_first else [chroma, grey(bgr)])


def with_alpha(image):
    return np.dstack([image, np.full(image.shape[:2], 255, np.uint8)])


IMAGE_ENCODINGS = {  # Each takes a BGR image.
    "mono8": lambda bgr: raw(grey(bgr), "mono8"),
    "bgr8_padded": lambda bgr: raw(bgr, "bgr8", padding=58),
    "rgb8": lambda bgr: raw(bgr[..., ::-1], "rgb8"),
    "bgra8": lambda bgr: raw(with_alpha(bgr), "bgra8"),
    "rgba8": lambda bgr: raw(with_alpha(bgr[..., ::-1]), "rgba8"),
    "mono16_10_bits": lambda bgr: raw(grey(bgr).astype(np.uint16) << 2, "mono16"),
    "mono16_12_bits": lambda bgr: raw(grey(bgr).astype(np.uint16) << 4, "mono16"),
    "mono16_big_endian": lambda bgr: raw(grey(bgr).astype(np.uint16) << 8, "mono16", big_endian=True),
    **{f"bayer_{p}8": lambda bgr, p=p: raw(mosaic(bgr, p), f"bayer_{p}8") for p in BAYER_PATTERNS},
    "bayer_rggb16": lambda bgr: raw(mosaic(bgr.astype(np.uint16) << 4, "rggb"), "bayer_rggb16"),
    "bayer_png": lambda bgr: compressed(mosaic(bgr, "grbg"), ".png", "bayer_grbg8; png compressed bayer_grbg8"),
    "yuv422": lambda bgr: raw(yuv(bgr, luma_first=False), "yuv422"),
    "yuv422_yuy2": lambda bgr: raw(yuv(bgr, luma_first=True), "yuv422_yuy2"),
    "jpeg": lambda bgr: compressed(bgr, ".jpg", "rgb8; jpeg compressed bgr8"),
    "png": lambda bgr: compressed(bgr, ".png", "png"),
}


def millimetres(depth):
    return np.round(depth * 1000).astype(np.uint16)


def inverse_depth(depth, quantisation=100.0, furthest=10.0):
    """As compressed_depth_image_transport stores floating-point depth."""
    numerator = quantisation * (quantisation + 1)
    offset = 1 - numerator / furthest
    stored = np.where(depth > 0, numerator / np.maximum(depth, 0.2) + offset, 0).round().astype(np.uint16)
    return compressed(stored, ".png", "32FC1; compressedDepth png", prefix=struct.pack("<iff", 0, numerator, offset))


DEPTH_ENCODINGS = {  # Each takes metres, with 0 where they are unknown.
    "16UC1": lambda depth: raw(millimetres(depth), "16UC1"),
    "mono16": lambda depth: raw(millimetres(depth), "mono16"),
    "32FC1": lambda depth: raw(np.where(depth > 0, depth, np.nan).astype(np.float32), "32FC1"),
    "png16": lambda depth: compressed(millimetres(depth), ".png", "16UC1; png compressed "),
    "compressedDepth_16UC1": lambda depth: compressed(
        millimetres(depth), ".png", "16UC1; compressedDepth", prefix=bytes(12)
    ),
    "compressedDepth_32FC1": inverse_depth,
}


def messages_of(events):
    return to_messages(events, make_message)


def encoded(messages, image="mono8", depth="32FC1", colours=None):
    """Re-encode what `messages_of` gives. `colours` yields each image in BGR; otherwise its grey is used."""
    for outgoing in messages:
        topic, _, _, message = outgoing
        if topic in ("image", "depth"):
            values = message.data.view(np.uint8 if topic == "image" else np.float32).reshape(message.height, -1)
            if topic == "depth":
                new = DEPTH_ENCODINGS[depth](values)
            else:
                new = IMAGE_ENCODINGS[image](next(colours) if colours else np.dstack([values] * 3))
            if new.__msgtype__ == COMPRESSED:
                topic += "/compressedDepth" if "compressedDepth" in new.format else "/compressed"
            outgoing = outgoing._replace(topic=topic, type=new.__msgtype__, message=replace(new, header=message.header))
        yield outgoing


def whole(storage, compression="none"):
    def write(path, messages):
        write_messages(path, messages, storage, compression)
        return path

    return write


def bare_mcap(path, messages):
    return next(whole("mcap")(path, messages).glob("*.mcap"))


def without_metadata(storage):
    def write(path, messages):
        (whole(storage)(path, messages) / "metadata.yaml").unlink()
        return path

    return write


def split(path, messages, parts=11):
    """More than ten parts, so that they must sort by number."""
    messages = list(messages)
    path.mkdir()
    for part, rows in enumerate(np.array_split(range(len(messages)), parts)):
        bare_mcap(path / "part", [messages[row] for row in rows]).rename(path / f"run_{part}.mcap")
        shutil.rmtree(path / "part")
    return path


def crashed(storage, lost_bytes=60_000):
    """The metadata and the end of the file were never written."""

    def write(path, messages):
        (file,) = without_metadata(storage)(path, messages).iterdir()
        with file.open("r+b") as opened:
            opened.truncate(file.stat().st_size - lost_bytes)
        return path

    return write


def ros1(path, messages):
    path, types, connections = path.with_suffix(".bag"), message_types(ros1=True), {}

    def convert(value):
        if isinstance(value, list):
            return [convert(item) for item in value]
        if not is_dataclass(value):
            return value
        kind = types.types[value.__msgtype__]
        names = [field.name for field in fields(kind) if field.name in dict(types.fielddefs[kind.__msgtype__][1])]
        return kind(**{name: convert(getattr(value, name.lower(), 0)) for name in names})

    with Ros1Writer(path) as writer:
        for order, (topic, kind, stamp, message) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection("/" + topic.lstrip("/"), kind, typestore=types)
            writer.write(connections[topic], stamp + order, types.serialize_ros1(convert(message), kind))
    return path


CONTAINERS = {  # Each takes a new path and messages, and returns the path to open.
    "mcap": whole("mcap"),
    "sqlite": whole("sqlite3"),
    "mcap_zstd_chunks": whole("mcap", "storage"),
    "mcap_zstd_file": whole("mcap", "file"),
    "sqlite_zstd_file": whole("sqlite3", "file"),
    "sqlite_zstd_messages": whole("sqlite3", "message"),
    "bare_mcap": bare_mcap,
    "mcap_without_metadata": without_metadata("mcap"),
    "sqlite_without_metadata": without_metadata("sqlite3"),
    "split": split,
    "ros1": ros1,
}
CRASHES = {"mcap_cut_off": crashed("mcap"), "sqlite_cut_off": crashed("sqlite3")}
