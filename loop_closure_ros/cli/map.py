"""`loop-closure map`: look after map files."""

import argparse

from loop_closure_ros.cli.map_actions import editing, places, reading, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for group in (reading, report, editing, places):
        group.add_actions(actions)


def main(args: argparse.Namespace) -> int:
    return args.action(args) or 0
