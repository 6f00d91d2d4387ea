"""`loop-closure live`: start the nodes, each as a process."""

import argparse
import os
import signal

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.errors import ParameterError
from loop_closure_ros.nodes.processes import STAGES, require_ros, ros_arguments, running_nodes

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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


def add_name_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--namespace", default="", help="ROS namespace")
    parser.add_argument("-r", "--remap", action="append", default=[], metavar="FROM:=TO", help="remap a topic")


def checked_name_arguments(args: argparse.Namespace) -> list[str]:
    require_ros()
    from loop_closure_ros.nodes.context import check_names

    check_names(args.namespace, args.remap)
    return ros_arguments(args.namespace, args.remap)


def main(args: argparse.Namespace) -> int:
    """Ends when told to, or with the status of the first node that ends."""
    config, arguments = config_from(args), checked_name_arguments(args)
    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    with running_nodes(config, list(dict.fromkeys(args.nodes)), arguments) as processes:
        if not processes:
            raise ParameterError("there is no node to start, since graph.enabled is false")
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    return ended.si_status if ended else 1


def _stop(*_: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise SystemExit(0)
