"""`loop-closure map`: inspect, export or re-index a map file."""

import argparse
import json
from pathlib import Path

from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.errors import InputError
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.summary import summarise_map


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    info = actions.add_parser("info", help="say what a map holds")
    export = actions.add_parser("export", help="write a map's trajectory, loops, graph and points")
    reindex = actions.add_parser("reindex", help="convert a map to another back end or other features")
    for action, function in ((info, _info), (export, _export), (reindex, _reindex)):
        action.add_argument("map", type=Path, metavar="MAP", help="map file")
        action.set_defaults(action=function)
    info.add_argument("--json", action="store_true", help="print JSON")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for the files")
    export.add_argument("--images", action="store_true", help="also write each keyframe's image")
    add_config_arguments(reindex)
    reindex.add_argument("-o", "--output", type=Path, metavar="FILE", help="write a new map, and leave MAP as it is")
    reindex.add_argument("--extract", action="store_true", help="extract the features again even if their type stays")


def main(args: argparse.Namespace) -> int:
    with MapFile(args.map, read_only=True) as map_file:
        args.action(map_file, args)
    return 0


def _info(map_file: MapFile, args: argparse.Namespace) -> None:
    summary = summarise_map(map_file)
    if args.json:
        print(json.dumps(summary, indent=2))
        return
    sessions = summary.pop("sessions")
    for name, value in summary.items():
        print(f"{name.replace('_', ' ')}: {value}")
    print(f"sessions: {len(sessions)}")
    for session in sessions:
        robot = f" of {session['robot']}" if session["robot"] else ""
        frame = {None: "no odometry", 0: "in the map's frame"}.get(session["frame"], "not joined to the map's frame")
        print(f"  session {session['session']}{robot}: {session['keyframes']} keyframes, {frame}")


def _export(map_file: MapFile, args: argparse.Namespace) -> None:
    from loop_closure_ros.maps.export import export_map  # Loads GTSAM.

    if (args.output / "summary.json").exists():
        raise InputError(f"{args.output} holds the results of a run, which would be overwritten; choose another folder")
    export_map(map_file, args.output, args.images)
    print(f"Exported {len(map_file)} keyframes to {args.output}")


def _reindex(map_file: MapFile, args: argparse.Namespace) -> None:
    from loop_closure_ros.places.reindexing import reindex  # Loads the compiler.
    from loop_closure_ros.threads import limit_threads

    config, copy = config_from(args), args.output
    limit_threads(config.threads)
    if copy:
        if copy.exists():
            raise InputError(f"{copy} exists already; leave out -o to convert a map in place")
        map_file.copy_to(copy)
    map_file.close()
    try:
        with MapFile(copy or args.map) as target:
            reindex(target, config, args.extract)
    except BaseException:
        if copy:
            copy.unlink()
        raise
    print(f"Re-indexed {len(target)} keyframes of {target.path} for {config.backend} on {config.feature_kind} features")
