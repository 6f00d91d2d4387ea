"""The nodes as processes, without the launch package. Needs no rclpy itself."""

import json
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NoReturn

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common.running import NODE_CLASSES, STOP_SIGNALS
from loop_closure_ros.nodes.launching.child import child_command
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import values

STAGES = tuple(NODE_CLASSES)
NODE_MODULE = "loop_closure_ros.nodes.common.running"
POLL_SECONDS = 0.2
STOP_SECONDS = 1.5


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
    """Run until a signal comes or a node ends, and return the exit status."""
    arguments = list(arguments)
    for name, value in changed_values(config).items():
        arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    nodes: dict[str, subprocess.Popen[bytes]] = {}
    # The nodes inherit the blocked signals, so a Ctrl-C during their start waits until they can take it.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        for stage in stages:
            command = child_command(NODE_MODULE, stage, *arguments)
            nodes[stage] = subprocess.Popen(command, stdin=subprocess.PIPE)
        for number in STOP_SIGNALS:
            signal.signal(number, _exit)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        return _wait_for_first(nodes)
    finally:
        _stop(list(nodes.values()))


def _wait_for_first(nodes: Mapping[str, subprocess.Popen[bytes]]) -> int:
    while True:
        for stage, node in nodes.items():
            status = node.poll()
            if status is None:
                continue
            if status < 0:
                raise LoopClosureError(f"the {stage} node was ended by {signal.Signals(-status).name}")
            return status
        time.sleep(POLL_SECONDS)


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
