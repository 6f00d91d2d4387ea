"""What every file format offers."""

from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol

import yaml

BEST_EFFORT = ("2", "best_effort")  # Up to Iron a number, from Jazzy a name.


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


def all_reliable(offered_qos_profiles: str) -> bool | None:
    """From the YAML in which rosbag2 lists each publisher's profile. None if it lists none, or cannot be read."""
    try:
        reliabilities = [profile["reliability"] for profile in yaml.load(offered_qos_profiles, yaml.BaseLoader)]
    except (yaml.YAMLError, KeyError, TypeError):
        return None
    if not reliabilities:
        return None
    return not any(reliability in BEST_EFFORT for reliability in reliabilities)
