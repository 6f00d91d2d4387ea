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

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.nodes.common.transport import transport_environment


@contextmanager
def ros_context(arguments: Sequence[str] = ()) -> Iterator[None]:
    """Signals are left to the caller: rclpy's own handler ends the context under a running callback."""
    os.environ.update(transport_environment())
    rclpy.init(args=list(arguments), signal_handler_options=SignalHandlerOptions.NO)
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
