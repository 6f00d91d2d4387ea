"""The actions of `loop-closure map` on named places: places, place and align."""

import argparse
import math
from typing import Any

import numpy as np

from loop_closure_ros.cli.map_actions.options import add_action
from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose, exp
from loop_closure_ros.map_tools.editing.alignment import align
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import (
    describe_place,
    forget_place,
    newest_keyframe,
    place_at_pose,
    place_at_robot,
    store_place,
)
from loop_closure_ros.maps.placement import poses_in_map_frame


def add_actions(actions: Any) -> None:
    add_action(actions, "places", _places, "list a map's named places")
    place = add_action(actions, "place", _place, "name a place; by default, that of the newest keyframe")
    place.add_argument("name", metavar="NAME", help="any printable text")
    where = place.add_mutually_exclusive_group()
    where.add_argument("--at", type=float, nargs="+", metavar="N", help="x y [z [heading]], in metres and degrees")
    where.add_argument("--robot", help="at this robot's newest keyframe")
    where.add_argument("--remove", action="store_true", help="forget the place")
    aligning = add_action(actions, "align", _align, "put a map in a floor plan's frame", writes_map=True)
    aligning.add_argument(
        "--place",
        action="append",
        nargs=3,
        required=True,
        metavar=("NAME", "X", "Y"),
        help="a named place, and where it is on the plan, in metres; give two or more",
    )


def _places(args: argparse.Namespace) -> None:
    with MapFile(args.map, read_only=True) as map_file:
        placed = poses_in_map_frame(map_file)
        lines = [describe_place(place, placed) for place in map_file.places()]
    print("\n".join(lines) or f"{args.map} has no named place")


def _place(args: argparse.Namespace) -> None:
    MapFile(args.map, read_only=True).close()  # A writer would create a map that is not there.
    with MapFile(args.map) as map_file:
        if args.remove:
            forget_place(map_file, args.name)
            print(f"Removed the place {args.name!r}")
            return
        if args.at:
            place = place_at_pose(map_file, args.name, _pose(args.at))
        else:
            place = place_at_robot(args.name, newest_keyframe(map_file, args.robot))
        store_place(map_file, place)
        print(describe_place(place, poses_in_map_frame(map_file)))


def _pose(numbers: list[float]) -> Pose:
    if not 2 <= len(numbers) <= 4 or not np.isfinite(numbers).all():
        raise InputError(f"--at takes x y [z [heading]] as finite numbers, not {numbers}")
    x, y, z, heading = [*numbers, 0.0, 0.0][:4]
    return exp(np.array([x, y, z, 0, 0, math.radians(heading)]))


def _align(args: argparse.Namespace) -> None:
    surveyed = {}
    for name, x, y in args.place:
        if name in surveyed:
            raise InputError(f"the place {name!r} is given twice")
        try:
            surveyed[name] = float(x), float(y)
        except ValueError:
            raise InputError(f"the coordinates of {name!r} must be numbers, not {x!r} and {y!r}") from None
    with MapFile(args.map, read_only=True) as source:
        print(*align(source, args.output, surveyed), sep="\n")
