"""`loop-closure live`: start the nodes, each as a process."""

import argparse

from loop_closure_ros.cli.options import add_config_arguments
from loop_closure_ros.errors import ParameterError
from loop_closure_ros.nodes.launching.processes import STAGES, require_ros, ros_arguments, run_nodes
from loop_closure_ros.parameters.loading import load_config

LOG_LEVELS = ("info", "warn", "error")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_name_arguments(parser)
    parser.add_argument(
        "--nodes",
        nargs="+",
        choices=STAGES,
        default=STAGES,
        metavar="NODE",
        help=f"start only some: {' '.join(STAGES)}",
    )
    parser.add_argument("--log-level", choices=LOG_LEVELS, default="info", help="of the nodes (default: info)")


def add_name_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", default="", help="ROS namespace")
    parser.add_argument("-r", "--remap", action="append", default=[], metavar="FROM:=TO", help="remap a topic")


def checked_name_arguments(args: argparse.Namespace) -> list[str]:
    require_ros()
    if args.namespace or args.remap:  # Importing rclpy would only delay the start.
        from loop_closure_ros.nodes.common.context import check_names

        check_names(args.namespace, args.remap)
    return ros_arguments(args.namespace, args.remap)


def main(args: argparse.Namespace) -> int:
    """Ends when told to, or when a node has ended that cannot be started again."""
    config = load_config(args.config, args.param, args.namespace)
    arguments = checked_name_arguments(args)
    stages = [stage for stage in STAGES if stage in args.nodes]
    if "pose_graph" in stages and not config.graph.enabled:
        stages.remove("pose_graph")
    if not stages:
        raise ParameterError("there is no node to start, since graph.enabled is false")
    return run_nodes(config, stages, [*arguments, "--log-level", args.log_level])
