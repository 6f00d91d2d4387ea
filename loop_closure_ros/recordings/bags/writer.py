"""Writes events as a ROS 2 bag."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.storage import message_types
from loop_closure_ros.recordings.messages.topics import TF_STATIC
from loop_closure_ros.recordings.messages.writing import Outgoing, to_messages
from loop_closure_ros.records.inputs import Event

BAG_VERSION: Final = 8  # The last whose QoS profiles Humble can read.
UNSET = QosTime(0, 0)
LATCHED = Qos(
    history=QosHistory.KEEP_LAST,
    depth=1,
    reliability=QosReliability.RELIABLE,
    durability=QosDurability.TRANSIENT_LOCAL,
    deadline=UNSET,
    lifespan=UNSET,
    liveliness=QosLiveliness.AUTOMATIC,
    liveliness_lease_duration=UNSET,
    avoid_ros_namespace_conventions=False,
)


def write_bag(path: Path | str, events: Iterable[Event], storage: str = "mcap", compression: str = "none") -> None:
    """`storage` is mcap or sqlite3. `compression` is none, file, message or, for mcap, storage."""
    write_messages(Path(path), to_messages(events, make_message), storage, compression)


def make_message(name: str, /, **fields: Any) -> Any:
    return message_types(ros1=False).types[name](**fields)


def write_messages(path: Path, messages: Iterable[Outgoing], storage: str = "mcap", compression: str = "none") -> None:
    """They play back in the order given, whatever their stamps."""
    if path.exists():
        raise InputError(f"{path} exists already, and a bag is never overwritten")
    types = message_types(ros1=False)
    writer = Writer(path, version=BAG_VERSION, storage_plugin=StoragePlugin[storage.upper()])
    writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    connections: dict[str, Connection] = {}
    arrival = 0
    with writer:
        for topic, kind, stamp, message in messages:
            if topic not in connections:
                name = "/" + topic.lstrip("/")
                qos = [LATCHED] if topic == TF_STATIC else []
                connections[topic] = writer.add_connection(name, kind, typestore=types, offered_qos_profiles=qos)
            arrival = max(arrival + 1, stamp)
            writer.write(connections[topic], arrival, types.serialize_cdr(message, kind))
