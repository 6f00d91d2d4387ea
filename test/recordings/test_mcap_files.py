"""MCAP files as other writers than rosbag2's default leave them."""

import pytest
from mcap.writer import CompressionType, IndexType, Writer
from support.bags import messages_of
from support.streams import drive

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.reading import Bag
from loop_closure_ros.recordings.bags.storage import message_types
from loop_closure_ros.recordings.opening import open_recording
from loop_closure_ros.records.inputs import Frame

TIMES = [index / 10 for index in range(6)]
LAYOUTS = {
    "indexed": {},
    "lz4": {"compression": CompressionType.LZ4},
    "without chunks": {"use_chunking": False},
    "without message index": {"index_types": IndexType.CHUNK},
    "without statistics": {"use_statistics": False},
    "without repeated channels": {"repeat_channels": False, "repeat_schemas": False},
}


def write(path, messages, qos="", **layout):
    """Beside the messages, whose schemas have the encoding `unknown`, are three channels that are not ROS's."""
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=100_000, **layout)
        writer.start("ros2")
        for name, schema_encoding, encoding in (("Note", "jsonschema", "json"), ("Log", "protobuf", "protobuf")):
            schema = writer.register_schema(name, schema_encoding, b"\xff\xfe")
            writer.add_message(writer.register_channel(f"/{name}", encoding, schema), 0, b"{}", 0)
        writer.add_message(writer.register_channel("/schemaless", "json", 0), 0, b"{}", 0)
        channels = {}
        for topic, kind, stamp, message in messages:
            if topic not in channels:
                schema = writer.register_schema(kind, "unknown", b"")
                channels[topic] = writer.register_channel(f"/{topic}", "cdr", schema, {"offered_qos_profiles": qos})
            data = bytes(message_types(ros1=False).serialize_cdr(message, kind))
            writer.add_message(channels[topic], stamp, data, stamp)
        writer.finish()
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_foreign_channels_and_unknown_schemas_leave_the_bag_readable(tmp_path, layout, caplog):
    recording = open_recording(write(tmp_path / "a.mcap", messages_of(drive(TIMES)), **LAYOUTS[layout]))
    images = [event.load().image for event in recording.events() if isinstance(event, Frame)]
    assert recording.frames == len(images) == len(TIMES)
    assert "damaged" not in caplog.text


def test_a_file_without_ros_messages_is_refused_by_what_it_holds(tmp_path):
    with pytest.raises(InputError, match="no ROS 2 messages, only json, protobuf"):
        open_recording(write(tmp_path / "a.mcap", []))


@pytest.mark.parametrize(
    ("qos", "reliable"),
    [
        ("- history: 3\n  reliability: 1\n", True),
        ("- reliability: 1\n- reliability: 2\n", False),
        ("- reliability: best_effort\n", False),
        ("", None),
        ("- [", None),
    ],
)
def test_reliability_is_read_as_every_release_writes_it(tmp_path, qos, reliable):
    survey = Bag([write(tmp_path / "a.mcap", messages_of(drive(TIMES[:1])), qos)]).survey
    assert {topic.reliable for topic in survey} == {reliable}
