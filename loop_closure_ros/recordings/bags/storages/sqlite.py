"""SQLite bags. rosbags' own reader ignores the write-ahead log and gives up on damage, and a crash leaves both."""

import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from loop_closure_ros.recordings.bags.storages.base import Channel, Record, all_reliable


class SqliteStorage:
    ros1 = False

    def __init__(self, path: Path) -> None:
        mode = "mode=ro" if path.with_name(path.name + "-wal").exists() else "immutable=1"
        self._database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True, check_same_thread=False)
        self._database.row_factory = sqlite3.Row
        self._database.execute("PRAGMA writable_schema = ON")  # Admits a file that is shorter than its header says.
        self.damaged = False
        counts: Counter[int] = Counter()
        try:
            counts.update(row[0] for row in self._database.execute("SELECT topic_id FROM messages"))
            self._database.execute("SELECT count(*) FROM messages WHERE timestamp >= 0")  # Walks the index.
        except sqlite3.DatabaseError:
            if not counts:
                raise
            self.damaged = True
        self.channels = []
        for topic in map(dict, self._database.execute("SELECT * FROM topics")):
            reliable = all_reliable(topic.get("offered_qos_profiles") or "")
            self.channels.append(Channel(topic["id"], topic["name"], topic["type"], counts[topic["id"]], reliable))

    def records(self, channels: Collection[Channel]) -> Iterator[Record]:
        wanted = {channel.id: channel for channel in channels}
        query = (
            f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({', '.join('?' * len(wanted))}) "
            f"ORDER BY {'id' if self.damaged else 'timestamp'}"
        )
        return ((wanted[topic], arrival, data) for topic, arrival, data in self._database.execute(query, [*wanted]))

    def close(self) -> None:
        self._database.close()
