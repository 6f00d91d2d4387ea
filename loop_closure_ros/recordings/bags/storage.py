"""One storage file of a bag, as a list of channels and a stream of messages."""

import logging
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import MAX_MESSAGE_BYTES
from loop_closure_ros.recordings.bags.storages.base import Channel, Storage
from loop_closure_ros.recordings.bags.storages.mcap import McapStorage
from loop_closure_ros.recordings.bags.storages.ros1 import Ros1Storage
from loop_closure_ros.recordings.bags.storages.sqlite import SqliteStorage
from loop_closure_ros.recordings.messages.survey import FFMPEG_PACKET

if TYPE_CHECKING:
    from rosbags.typesys.store import Typestore

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

logger = logging.getLogger(__name__)

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # No CDR message starts with these bytes.
FFMPEG_PACKET_FIELDS = (
    "std_msgs/Header header",
    "int32 width",
    "int32 height",
    "string encoding",
    "uint64 pts",
    "uint8 flags",
    "bool is_bigendian",
    "uint8[] data",
)


@cache
def message_types(ros1: bool) -> "Typestore":
    """The messages that we read are alike in every ROS 2 release, so a bag's own definitions are not needed."""
    types = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    if ros1:
        types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    else:
        types.register(get_types_from_msg("\n".join(FFMPEG_PACKET_FIELDS), FFMPEG_PACKET))
    return types


class BagFile:
    """The readers fail on damaged bytes with errors of any type, so every type is caught here."""

    def __init__(self, path: Path, storage: Storage) -> None:
        self.path = path
        self._storage = storage
        self.channels = storage.channels
        self.damaged = storage.damaged

    def messages(self, channels: Collection[Channel]) -> Iterator[tuple[Channel, int, Any]]:
        """Channel, time of arrival and message, up to any damage. An InputError stands for an unreadable message."""
        try:
            for channel, arrival, data in self._storage.records(channels) if channels else ():
                yield channel, arrival, self._deserialise(data, channel.type)
        except Exception as error:
            logger.debug("Reading %s stopped: %r", self.path, error)
            self.damaged = True

    def _deserialise(self, data: bytes, kind: str) -> Any:
        types = message_types(self._storage.ros1)
        try:
            if not self._storage.ros1 and data.startswith(ZSTD_MAGIC):
                data = zstd.ZstdDecompressor().decompress(data, MAX_MESSAGE_BYTES + 1)
            if len(data) > MAX_MESSAGE_BYTES:
                return InputError(f"the message is over the limit of {MAX_MESSAGE_BYTES} bytes")
            return types.deserialize_ros1(data, kind) if self._storage.ros1 else types.deserialize_cdr(data, kind)
        except Exception:
            return InputError(f"the message is not a valid {kind}")


@contextmanager
def open_bag_file(path: Path) -> Iterator[BagFile]:
    """A file that was compressed as a whole is unpacked into the temporary folder for as long as it is open."""
    with ExitStack() as stack:
        try:
            plain = path
            if path.suffix.lower() == ".zstd":
                plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
                with zstd.open(path) as packed, plain.open("wb") as unpacked, suppress(EOFError):
                    shutil.copyfileobj(packed, unpacked)
            storage = stack.enter_context(closing(_storage(plain)))
        except OSError:
            raise
        except Exception as error:
            raise InputError(f"{path} cannot be read as a bag: {error}") from error
        yield BagFile(path, storage)


def _storage(path: Path) -> Storage:
    suffix = path.suffix.lower()
    if suffix == ".mcap":
        return McapStorage(path)
    if suffix == ".db3":
        return SqliteStorage(path)
    return Ros1Storage(path)
