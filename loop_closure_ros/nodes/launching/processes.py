"""The nodes as processes, without the launch package. Needs no rclpy itself."""

import ctypes
import gc
import json
import multiprocessing.connection
import os
import signal
import time
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NoReturn

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common.running import STOP_SIGNALS, run_node
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import values

STAGES = ("camera", "place", "verification", "pose_graph")
SHARED_MODULES = ("..common.context", "..common.stage_node", "..conversion.loops", "rosidl_generator_py")
STOP_SECONDS = 1.5
PR_SET_PDEATHSIG, PR_SET_NAME = 1, 15


def require_ros() -> None:
    for module in ("rclpy", "cv_bridge", "tf2_msgs", "loop_closure_ros.msg"):
        if not find_spec(module):
            raise LoopClosureError(
                f"this command needs ROS 2, but {module} cannot be imported; "
                "source the workspace that colcon built, or run `make setup` in the checkout"
            )


def changed_values(config: Config) -> dict[str, Any]:
    defaults = values(Config())
    return {name: value for name, value in values(config).items() if value != defaults[name]}


def ros_arguments(namespace: str = "", remaps: Sequence[str] = ()) -> list[str]:
    rules = [f"__ns:=/{namespace.strip('/')}"] * bool(namespace) + list(remaps)
    return ["--ros-args", *(word for rule in rules for word in ("-r", rule))]


def run_nodes(config: Config, stages: Sequence[str], arguments: Sequence[str]) -> int:
    """Run until a signal comes or a node ends, and return the exit status. Call it before `rclpy.init`.

    The nodes are forked after what they share is imported, which saves a third of the work of starting them.
    """
    for name, value in changed_values(config).items():
        arguments = [*arguments, "-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    gc.disable()
    for module in SHARED_MODULES:
        import_module(module, __package__)
    fork = multiprocessing.get_context("fork")
    nodes = [fork.Process(target=_become_node, args=(stage, arguments, os.getpid())) for stage in stages]
    try:
        for node in nodes:
            node.start()
        for number in STOP_SIGNALS:
            signal.signal(number, _stop)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        ended = multiprocessing.connection.wait([node.sentinel for node in nodes])
        stage, node = next(pair for pair in zip(stages, nodes, strict=True) if pair[1].sentinel in ended)
        node.join()
        if (status := node.exitcode or 0) < 0:
            raise LoopClosureError(f"the {stage} node was ended by {signal.Signals(-status).name}")
        return status
    finally:
        _end([node for node in nodes if node.pid])


def _become_node(stage: str, arguments: Sequence[str], parent: int) -> NoReturn:
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_NAME, stage.encode())
    prctl(PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(0)
    run_node(stage, arguments)


def _stop(*_: object) -> NoReturn:
    raise SystemExit(0)


def _end(nodes: Sequence[multiprocessing.process.BaseProcess]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    for node in nodes:
        node.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for node in nodes:
        node.join(max(0, deadline - time.monotonic()))
        node.kill()
        node.join()
