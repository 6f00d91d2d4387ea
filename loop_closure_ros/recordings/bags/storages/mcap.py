"""MCAP files, whole or cut off by a crash."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from mcap import records as mcap
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from mcap.summary import Summary

from loop_closure_ros.errors import InputError
from loop_closure_ros.recordings.bags.storages.base import Channel, Record, all_reliable

MAGIC = b"\x89MCAP0\r\n"  # At both ends of a whole file.
MAX_RECORD_BYTES = 1 << 30  # A damaged length must not be allocated.


class McapStorage:
    """Reads by the file's index, and without one from front to back. Only channels of ROS 2 messages are listed."""

    ros1 = False

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self.damaged = False
        try:
            if self._file.read(len(MAGIC)) != MAGIC:
                raise InputError("it does not start as an MCAP file does")
            self._index = self._open_index()
            self.channels = self._list_channels()
        except Exception:
            self._file.close()
            raise

    def records(self, channels: Collection[Channel]) -> Iterator[Record]:
        wanted = {channel.id: channel for channel in channels}
        if self._index is None:
            messages = (record for record in self._scan() if isinstance(record, mcap.Message))
        else:
            topics = [channel.topic for channel in channels]
            messages = (message for _, _, message in self._index.iter_messages(topics))
        for message in messages:
            if message.channel_id in wanted:
                yield wanted[message.channel_id], message.log_time, message.data

    def close(self) -> None:
        self._file.close()

    def _open_index(self) -> SeekingReader | None:
        """None if the file was cut off, or written without a full index."""
        self._file.seek(-len(MAGIC), io.SEEK_END)
        if self._file.read() != MAGIC:
            return None
        self._file.seek(0)
        reader = SeekingReader(self._file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES)
        summary = reader.get_summary()
        if summary is None or not (summary.statistics and summary.schemas and summary.channels):
            return None
        if not any(chunk.message_index_offsets for chunk in summary.chunk_indexes):
            return None
        return reader

    def _list_channels(self) -> list[Channel]:
        counts: Mapping[int, int]
        if self._index is None:
            summary, counts = self._summarise()
        else:
            stored = self._index.get_summary()
            assert stored and stored.statistics
            summary = stored
            counts = stored.statistics.channel_message_counts
        channels = []
        for channel in summary.channels.values():
            if channel.message_encoding == "cdr" and channel.schema_id in summary.schemas:
                message_type = summary.schemas[channel.schema_id].name
                reliable = all_reliable(channel.metadata.get("offered_qos_profiles", ""))
                channels.append(Channel(channel.id, channel.topic, message_type, counts.get(channel.id, 0), reliable))
        if summary.channels and not channels:
            encodings = sorted({channel.message_encoding for channel in summary.channels.values()})
            raise InputError(f"it holds no ROS 2 messages, only {', '.join(encodings)}")
        return channels

    def _summarise(self) -> tuple[Summary, Counter[int]]:
        """The schemas and channels, and the messages on each channel, up to any damage."""
        summary = Summary()
        counts: Counter[int] = Counter()
        try:
            for record in self._scan():
                if isinstance(record, mcap.Message):
                    counts[record.channel_id] += 1
                elif isinstance(record, mcap.Schema):
                    summary.schemas[record.id] = record
                elif isinstance(record, mcap.Channel):
                    summary.channels[record.id] = record
        except Exception:  # Each decompressor has its own kinds.
            self.damaged = True
        return summary, counts

    def _scan(self) -> Iterator[mcap.McapRecord]:
        self._file.seek(0)
        return StreamReader(self._file, validate_crcs=True, record_size_limit=MAX_RECORD_BYTES).records
