"""Nodes of one's own, for the demo, benchmarks and tests: `loop-closure live` in a DDS domain that is kept apart."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.launching.processes import changed_values
from loop_closure_ros.parameters.config import Config

PRIVATE_DOMAINS = range(40, 101)  # Their ports lie below those that Linux hands out at random.


def private_network(domain: int | None = None) -> dict[str, str]:
    """The environment that keeps DDS on this host, in a domain that a robot is unlikely to use."""
    humble = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    return {
        "ROS_DOMAIN_ID": str(_claimed_domain() if domain is None else domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        **humble,
    }


@cache
def _claimed_domain() -> int:
    """An abstract socket's name is held until the process ends, so no two of ours share a domain."""
    for domain in PRIVATE_DOMAINS:
        with socket.socket(socket.AF_UNIX) as claim, suppress(OSError):
            claim.bind(f"\0loop_closure_ros/domain/{domain}")
            claim.detach()
            return domain
    raise LoopClosureError("every private ROS domain on this computer is in use")


class LiveProcess(subprocess.Popen[bytes]):
    """As a context manager, it ends the nodes on leaving."""

    def __init__(self, config: Config, options: Sequence[str] = ()) -> None:
        parameters = (f"--param={name}:='{value}'" for name, value in changed_values(config).items())
        super().__init__([sys.executable, "-m", "loop_closure_ros", "live", *parameters, *options])

    def __exit__(self, *_: object) -> None:
        self.terminate()
        self.wait()

    def nodes(self) -> dict[str, int]:
        """The process id of each stage."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                name, fields = _status(int(folder.name))
                if int(fields[1]) == self.pid:
                    found[name] = int(folder.name)
        return found

    def cpu_seconds(self) -> dict[str, float]:
        tick = 1 / os.sysconf("SC_CLK_TCK")
        return {stage: tick * sum(map(int, _status(pid)[1][11:13])) for stage, pid in self.nodes().items()}

    def resident_bytes(self) -> int:
        """Of all its processes, counting once the pages that they share."""
        rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text().split() for pid in (self.pid, *self.nodes().values()))
        return 1024 * sum(int(words[words.index("Pss:") + 1]) for words in rollups)


def _status(pid: int) -> tuple[str, list[str]]:
    """The name in /proc/PID/stat, and the fields that follow it."""
    head, _, fields = Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")
    return head.partition("(")[2], fields.split()
