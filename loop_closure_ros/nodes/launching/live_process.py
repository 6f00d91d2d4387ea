"""`loop-closure live` as a child process, and what its nodes use of the computer."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from loop_closure_ros.nodes.launching.child import child_command
from loop_closure_ros.nodes.launching.processes import NODE_MODULE, changed_values
from loop_closure_ros.parameters.config import Config

# Fields of /proc/PID/stat, counted from the one after the process's name.
PARENT_FIELD = 1
USER_TICKS_FIELD = 11
SYSTEM_TICKS_FIELD = 12


class LiveProcess(subprocess.Popen[bytes]):
    """As a context manager, it ends the nodes on leaving."""

    def __init__(self, config: Config, options: Sequence[str] = ()) -> None:
        parameters = [f"--param={name}:='{value}'" for name, value in changed_values(config).items()]
        super().__init__(child_command("loop_closure_ros", "live", *parameters, *options), stdin=subprocess.PIPE)

    def __exit__(self, *_: object) -> None:
        self.terminate()
        self.communicate()

    def nodes(self) -> dict[str, int]:
        """The process id of each stage."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            pid = int(folder.name)
            with suppress(OSError):  # It may have ended meanwhile.
                if int(_stat(pid)[PARENT_FIELD]) != self.pid:
                    continue
                command = (folder / "cmdline").read_text(errors="replace").split("\0")
                if NODE_MODULE in command:
                    stage = command[command.index(NODE_MODULE) + 1]
                    found[stage] = pid
        return found

    def cpu_seconds(self) -> dict[str, float]:
        return {stage: _cpu_seconds(pid) for stage, pid in self.nodes().items()}

    def resident_bytes(self) -> int:
        """Of all its processes, counting once the pages that they share."""
        return sum(_proportional_bytes(pid) for pid in (self.pid, *self.nodes().values()))


def _stat(pid: int) -> list[str]:
    text = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    return text.rpartition(")")[2].split()


def _cpu_seconds(pid: int) -> float:
    fields = _stat(pid)
    ticks = int(fields[USER_TICKS_FIELD]) + int(fields[SYSTEM_TICKS_FIELD])
    return ticks / os.sysconf("SC_CLK_TCK")


def _proportional_bytes(pid: int) -> int:
    words = Path(f"/proc/{pid}/smaps_rollup").read_text().split()
    kibibytes = int(words[words.index("Pss:") + 1])
    return 1024 * kibibytes
