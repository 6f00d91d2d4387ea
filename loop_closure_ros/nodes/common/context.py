"""Starting and ending rclpy."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rclpy
from rclpy.exceptions import NameValidationException
from rclpy.executors import Executor, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_namespace import validate_namespace
from rclpy.validate_topic_name import validate_topic_name

from loop_closure_ros.errors import LoopClosureError, ParameterError
from loop_closure_ros.nodes.common.transport import transport_environment


@contextmanager
def ros_context(arguments: Sequence[str] = (), *, whole_graph: bool = False) -> Iterator[None]:
    """`whole_graph` is for a process that looks for topics: a discovery server tells a plain client only of its own.

    Signals are left to the caller: rclpy's own handler ends the context under a running callback.
    """
    os.environ.update(transport_environment())
    if whole_graph:
        os.environ["ROS_SUPER_CLIENT"] = "TRUE"  # Even over FALSE, which a TurtleBot 4 sets for every service.
    try:
        rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise LoopClosureError(f"ROS cannot start: {error}") from error
    try:
        yield
    finally:
        rclpy.shutdown()


def make_executor(*nodes: Node) -> Executor:
    executor = SingleThreadedExecutor()
    for node in nodes:
        executor.add_node(node)
    return executor


def check_names(namespace: str, remaps: Sequence[str]) -> None:
    """rcl would refuse a bad name too, but once in each node and at great length."""
    try:
        validate_namespace(f"/{namespace.strip('/')}")
        for rule in remaps:
            old, separator, new = rule.partition(":=")
            if not separator:
                raise ParameterError(f"write a remapping as from:=to, not {rule!r}")
            validate_topic_name(old.rpartition(":")[2])
            validate_topic_name(new)
    except NameValidationException as error:
        raise ParameterError(" ".join(str(error).replace("^", "").split())) from None
