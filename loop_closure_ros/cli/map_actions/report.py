"""`loop-closure map report`: the page that shows a map."""

import argparse
from typing import Any

from loop_closure_ros.cli.map_actions.options import add_action
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.loading import home_expanded


def add_actions(actions: Any) -> None:
    report = add_action(actions, "report", _report, "show a map's sessions, loops, places and images on a web page")
    text = "the page to write (default: MAP, with the suffix .html)"
    report.add_argument("-o", "--output", type=home_expanded, metavar="FILE", help=text)


def _report(args: argparse.Namespace) -> None:
    from loop_closure_ros.tools.report.of_map import write_map_report  # Loads the feature matcher.

    with MapFile(args.map, read_only=True) as map_file:
        path = args.output or args.map.with_suffix(".html")
        write_map_report(map_file, path)
    print(f"Open {path}")
