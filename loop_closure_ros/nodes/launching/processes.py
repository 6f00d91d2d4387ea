"""The nodes as processes, without the launch package. Needs no rclpy itself."""

import json
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any, NoReturn

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common.resuming import NOTE_VARIABLE
from loop_closure_ros.nodes.common.running import BAD_INPUT, NODE_CLASSES, STOP_SIGNALS
from loop_closure_ros.nodes.launching.child import child_command
from loop_closure_ros.nodes.launching.restarts import Restarts
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import values

STAGES = tuple(NODE_CLASSES)
NODE_MODULE = "loop_closure_ros.nodes.common.running"
POLL_SECONDS = 0.2
STOP_SECONDS = 1.5

log = logging.getLogger(__name__)


def require_ros() -> None:
    for module in ("rclpy", "tf2_msgs", "loop_closure_ros.msg"):
        if not find_spec(module):
            raise LoopClosureError(
                f"this command needs ROS 2, but {module} cannot be imported; "
                "source the workspace that colcon built, or run `make setup` in the checkout"
            )


def changed_values(config: Config) -> dict[str, Any]:
    defaults = values(Config())
    return {name: value for name, value in values(config).items() if value != defaults[name]}


def ros_arguments(namespace: str = "", remaps: Sequence[str] = ()) -> list[str]:
    arguments = ["--ros-args"]
    if namespace:
        arguments += ["-r", f"__ns:=/{namespace.strip('/')}"]
    for rule in remaps:
        arguments += ["-r", rule]
    return arguments


def run_nodes(config: Config, stages: Sequence[str], arguments: Sequence[str]) -> int:
    """Run until a signal comes, or a node has ended that cannot be started again, and return the exit status."""
    arguments = list(arguments)
    for name, value in changed_values(config).items():
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    for number in STOP_SIGNALS:
        signal.signal(number, _exit)
    nodes: dict[str, subprocess.Popen[bytes]] = {}
    with TemporaryDirectory(prefix="loop_closure_ros-") as folder:
        environment = {**os.environ, NOTE_VARIABLE: f"{folder}/open-map.json"}

        def start(stage: str) -> None:
            # The node inherits the blocked signals, so a Ctrl-C during its start waits until it can take it.
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            command = child_command(NODE_MODULE, stage, *arguments)
            nodes[stage] = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

        try:
            for stage in stages:
                start(stage)
            _keep_running(nodes, start)
            return BAD_INPUT
        finally:
            _stop(list(nodes.values()))


def _keep_running(nodes: Mapping[str, subprocess.Popen[bytes]], start: Callable[[str], None]) -> None:
    restarts = {stage: Restarts(stage) for stage in nodes}
    while True:
        time.sleep(POLL_SECONDS)
        for stage in restarts:
            status = nodes[stage].poll()
            if status is None:
                continue
            if not restarts[stage].allow(status, log):
                return
            start(stage)


def _exit(*_: object) -> NoReturn:
    raise SystemExit(0)


def _stop(nodes: Sequence[subprocess.Popen[bytes]]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for node in nodes:
        node.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for node in nodes:
        try:
            node.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            node.kill()
            node.wait()
