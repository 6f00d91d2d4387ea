"""The actions of `loop-closure map` that only read: list, info, check and export."""

import argparse
import json
from pathlib import Path
from typing import Any

from loop_closure_ros.cli.map_actions.options import add_action
from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.errors import InputError, MapError
from loop_closure_ros.map_tools.damage.check import find_damage
from loop_closure_ros.map_tools.summary import dates_of, summarise_map
from loop_closure_ros.maps.home import home_folder
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.loading import home_expanded

DAMAGED = 1
MOST_FAULTS = 20
FRAMES = {None: "no odometry", 0: "in the map's frame"}


def add_actions(actions: Any) -> None:
    listing = actions.add_parser("list", help="list the maps that the nodes have started, with their sizes")
    listing.add_argument("folder", type=Path, nargs="?", metavar="DIR", help="another folder than that under ROS_HOME")
    listing.set_defaults(action=_list)
    info = add_action(actions, "info", _info, "say what a map holds")
    info.add_argument("--json", action="store_true", help="print JSON")
    add_action(actions, "check", _check, "read all of a map; the status is 1 if it is damaged")
    export = add_action(actions, "export", _export, "write a map's poses, loops, places, graph, points and grid")
    export.add_argument("-o", "--output", type=home_expanded, required=True, metavar="DIR", help="folder for the files")
    export.add_argument("--images", action="store_true", help="also write each keyframe's image")
    export.add_argument("--colmap", action="store_true", help="also write the images and a COLMAP model")
    add_config_arguments(export)


def _list(args: argparse.Namespace) -> None:
    if args.folder and not args.folder.is_dir():
        raise InputError(f"{args.folder} is not a folder")
    folder = args.folder or home_folder()
    paths = sorted(path for path in folder.glob("*.db") if path.is_file())
    total = 0.0
    for path in paths:
        megabytes = sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists()) / 1e6
        total += megabytes
        print(f"{megabytes:9.1f} MB  {path}  {_contents(path)}")
    print(f"{total:9.1f} MB  in {len(paths)} maps in {folder}")


def _contents(path: Path) -> str:
    try:
        with MapFile(path, read_only=True) as map_file:
            poses = map_file.poses()
    except MapError as error:
        return str(error)
    if not poses:
        return "0 keyframes"
    return "{count} keyframes, {first_date} to {last_date}".format(count=len(poses), **dates_of(poses))


def _info(args: argparse.Namespace) -> None:
    with MapFile(args.map, read_only=True) as map_file:
        summary = summarise_map(map_file)
    if args.json:
        print(json.dumps(summary, indent=2))
        return
    sessions = summary.pop("sessions")
    extent = summary["extent"] or {}
    summary["extent"] = ", ".join(f"{axis} from {low} to {high}" for axis, (low, high) in extent.items()) or None
    summary["aligned_by"] = ", ".join(summary["aligned_by"]) or None
    for name, value in summary.items():
        if value is not None:
            print(f"{name.replace('_', ' ')}: {value}")
    print(f"sessions: {len(sessions)}")
    for session in sessions:
        robot = f" of {session['robot']}" if session["robot"] else ""
        frame = FRAMES.get(session["frame"], "not joined to the map's frame")
        dates = f"{session['first_date']} to {session['last_date']}"
        print(f"  session {session['session']}{robot}: {session['keyframes']} keyframes, {frame}, {dates}")


def _check(args: argparse.Namespace) -> int:
    faults = find_damage(args.map)
    if not faults:
        print(f"{args.map} is sound")
        return 0
    print(*faults[:MOST_FAULTS], sep="\n")
    if len(faults) > MOST_FAULTS:
        print(f"and {len(faults) - MOST_FAULTS} more")
    print(f"{args.map} is damaged; `loop-closure map repair` saves what can be read")
    return DAMAGED


def _export(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.export import export_map  # Loads GTSAM.

    grid = config_from(args).grid
    with MapFile(args.map, read_only=True) as map_file:
        export_map(map_file, args.output, grid, args.images, args.colmap)
    print(f"Exported {len(map_file)} keyframes to {args.output}")
