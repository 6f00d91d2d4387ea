"""`loop-closure map`: look after map files."""

import argparse

from loop_closure_ros.cli import map_editing, map_places, map_reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for group in (map_reading, map_editing, map_places):
        group.add_actions(actions)


def main(args: argparse.Namespace) -> int:
    return args.action(args) or 0
