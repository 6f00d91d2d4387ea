"""What every file format offers."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

from rosbags.interfaces import Qos, QosReliability


class Channel(NamedTuple):
    id: int
    topic: str
    type: str
    messages: int
    reliable: bool | None = None  # Whether all its publishers were; None if that was not recorded.


Record = tuple[Channel, int, bytes]  # With the time of arrival, and the serialised message.


class Storage(Protocol):
    ros1: bool
    damaged: bool  # Only a first part can be read.
    channels: list[Channel]

    def records(self, channels: Collection[Channel]) -> Iterator[Record]: ...

    def close(self) -> None: ...


def all_reliable(profiles: Collection[Qos]) -> bool | None:
    return all(profile.reliability != QosReliability.BEST_EFFORT for profile in profiles) if profiles else None
