"""ROS 1 bags."""

from collections.abc import Collection, Iterator
from pathlib import Path

from rosbags.rosbag1 import Reader, ReaderError

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.storages.base import Channel, Record

RENAMED_TYPES = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}


class Ros1Storage:
    ros1 = True
    damaged = False

    def __init__(self, path: Path) -> None:
        self._reader = Reader(path)
        try:
            self._reader.open()
        except ReaderError as error:
            raise InputError(f"{error} If its recorder crashed, mend it with 'rosbag reindex'") from error
        self.channels = [
            Channel(each.id, each.topic, RENAMED_TYPES.get(each.msgtype, each.msgtype), each.msgcount)
            for each in self._reader.connections
        ]

    def records(self, channels: Collection[Channel]) -> Iterator[Record]:
        wanted = {channel.id: channel for channel in channels}
        connections = [each for each in self._reader.connections if each.id in wanted]
        return ((wanted[each.id], arrival, data) for each, arrival, data in self._reader.messages(connections))

    def close(self) -> None:
        self._reader.close()
