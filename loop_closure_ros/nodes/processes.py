"""Starts the nodes as processes, without the launch package. Needs no rclpy itself."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import values

STAGES = ("camera", "place", "verification", "pose_graph")
STOP_SECONDS = 1.5
PR_SET_PDEATHSIG = 1
PRIVATE_DOMAINS = range(20, 101)  # Their ports lie below those that Linux hands out at random.


def require_ros() -> None:
    for module in ("rclpy", "cv_bridge", "tf2_msgs", "loop_closure_ros.msg"):
        if not find_spec(module):
            raise LoopClosureError(
                f"this command needs ROS 2, but {module} cannot be imported; "
                "source the workspace that colcon built, or run `make setup` in the checkout"
            )


def private_network(domain: int | None = None) -> dict[str, str]:
    """The environment that keeps DDS on this host, in a domain that a robot is unlikely to use."""
    domain = PRIVATE_DOMAINS[os.getpid() % len(PRIVATE_DOMAINS)] if domain is None else domain
    humble = {"ROS_LOCALHOST_ONLY": "1"} if os.environ.get("ROS_DISTRO") == "humble" else {}
    return {
        "ROS_DOMAIN_ID": str(domain),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_STATIC_PEERS": "",
        **humble,
    }


def ros_arguments(namespace: str = "", remaps: Sequence[str] = (), config: Config | None = None) -> list[str]:
    rules = [f"__ns:=/{namespace.strip('/')}"] * bool(namespace) + list(remaps)
    settings = values(config or Config()).items() - values(Config()).items()
    return [
        "--ros-args",
        *(word for rule in rules for word in ("-r", rule)),
        *(word for name, value in settings for word in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")),
    ]


@contextmanager
def running_nodes(
    config: Config, stages: Sequence[str] = STAGES, arguments: Sequence[str] = ()
) -> Iterator[dict[str, "subprocess.Popen[bytes]"]]:
    """The nodes end when this block does, or when this process dies."""
    prctl = ctypes.CDLL(None).prctl
    processes = {}
    try:
        for stage in stages:
            if stage != "pose_graph" or config.graph.enabled:
                processes[stage] = subprocess.Popen(
                    [
                        sys.executable,
                        "-m",
                        "loop_closure_ros.nodes.running",
                        stage,
                        *ros_arguments(config=config),
                        *arguments,
                    ],
                    start_new_session=True,  # Or Ctrl-C would reach a Python that is still starting.
                    preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
                )
        yield processes
    finally:
        for process in processes.values():
            process.terminate()
        deadline = time.monotonic() + STOP_SECONDS
        for process in processes.values():
            try:
                process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
