"""MCAP files, whole or cut off by a crash."""

import io
import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from rosbags.rosbag2.storage_mcap import McapReader

from loop_closure_ros.recordings.bags.storages.base import Channel, Record, all_reliable

MAGIC = b"\x89MCAP0\r\n"
RECORD_HEADER = struct.Struct("<BQ")  # Opcode and length.
FOOTER, DATA_END = 0x02, 0x0F
PLAIN_ENDING = RECORD_HEADER.pack(FOOTER, 20) + bytes(20) + MAGIC  # A footer that points to no summary.


class McapStorage:
    ros1 = False

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - len(MAGIC)))
            self.damaged = file.read() != MAGIC
        mended = SimpleNamespace(open=lambda _: io.BufferedReader(_MendedFile(path)))
        self._reader = McapReader(cast(Any, mended) if self.damaged else path)
        self._reader.open()
        self.channels = [
            Channel(
                each.id, each.topic, each.msgtype, each.msgcount, all_reliable(cast(Any, each.ext).offered_qos_profiles)
            )
            for each in self._reader.connections
        ]

    def records(self, channels: Collection[Channel]) -> Iterator[Record]:
        wanted = {channel.id: channel for channel in channels}
        connections = [each for each in self._reader.connections if each.id in wanted]
        indexed = any(chunk.channel_count for chunk in self._reader.chunks)
        read = self._reader.messages if indexed else self._reader.messages_scan
        return ((wanted[each.id], arrival, data) for each, arrival, data in read(connections))

    def close(self) -> None:
        self._reader.close()


class _MendedFile(io.FileIO):
    """Reads as the file's whole records, followed by the ending that was never written. The file is not changed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        size, self._end = path.stat().st_size, len(MAGIC)
        while self._end + RECORD_HEADER.size <= size:
            super().seek(self._end)
            opcode, length = RECORD_HEADER.unpack(super().read(RECORD_HEADER.size))
            if opcode in (0, FOOTER, DATA_END) or self._end + RECORD_HEADER.size + length > size:
                break
            self._end += RECORD_HEADER.size + length
        super().seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            return super().seek(self._end + len(PLAIN_ENDING) + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        position = self.tell()
        if position < self._end:
            return super().readinto(memoryview(buffer)[: self._end - position]) or 0
        ending = PLAIN_ENDING[position - self._end :][: len(buffer)]
        buffer[: len(ending)] = ending
        self.seek(position + len(ending))
        return len(ending)

    def readall(self) -> bytes:
        return io.RawIOBase.readall(self)

    def read(self, size: int | None = -1) -> bytes:
        return io.RawIOBase.read(self, -1 if size is None else size) or b""
