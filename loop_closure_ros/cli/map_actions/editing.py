"""The actions of `loop-closure map` that change a map. Each imports what it needs, since the stages load slowly."""

import argparse
import re
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from functools import partial
from typing import Any

from loop_closure_ros.cli.map_actions.options import add_action, config_for
from loop_closure_ros.cli.options import add_config_arguments, config_from
from loop_closure_ros.map_tools.editing.new_map import edited_copy
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions
from loop_closure_ros.maps.progress import working
from loop_closure_ros.outputs.tables import EPOCH
from loop_closure_ros.parameters.loading import home_expanded
from loop_closure_ros.records.inputs import NANOSECONDS
from loop_closure_ros.threads import limit_threads


def add_actions(actions: Any) -> None:
    repair = add_action(actions, "repair", _repair, "save what can be read of a damaged map", writes_map=True)
    merge = add_action(actions, "merge", _merge, "make one map of several, in the frame of the first", writes_map=True)
    merge.add_argument("others", type=home_expanded, nargs="+", metavar="OTHER", help="further map file")
    refine = add_action(actions, "refine", _refine, "look for further loops, and optimise", writes_map=True)

    remove = add_action(actions, "remove", _remove, "remove the keyframes that meet all conditions", writes_map=True)
    remove.add_argument("--robot", help="of this robot")
    remove.add_argument("--session", type=int, help="of this session")
    remove.add_argument("--since", type=_stamp, metavar="TIME", help="seconds, or an ISO date; UTC if it has no zone")
    remove.add_argument("--until", type=_stamp, metavar="TIME", help="likewise")
    corners = ("X0", "Y0", "X1", "Y1")
    remove.add_argument("--area", type=float, nargs=4, metavar=corners, help="taken within this rectangle of the map")

    retract = add_action(actions, "retract", _retract, "take loops back", writes_map=True)
    retract.add_argument("loops", nargs="+", metavar="ID", help="a loop's id, as in loops.csv")
    retract.add_argument("--reason", default="", help="kept with each loop")

    reindex = add_action(actions, "reindex", _reindex, "convert a map to another back end or other features")
    reindex.add_argument("-o", "--output", type=home_expanded, metavar="NEW", help="write a new map, and leave MAP")
    reindex.add_argument("--extract", action="store_true", help="extract the features again even if their type stays")
    for action in (repair, merge, refine, reindex):
        add_config_arguments(action)


def _stamp(text: str) -> int:
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return round(Decimal(text) * NANOSECONDS)
    try:
        date = datetime.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither seconds nor a date like 2025-03-01T14:30") from None
    if date.tzinfo is None:
        date = date.replace(tzinfo=timezone.utc)
    return 1000 * ((date - EPOCH) // timedelta(microseconds=1))


def _repair(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.damage.repair import repair

    print(*repair(args.map, args.output, partial(config_for, args=args)), sep="\n")


def _merge(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.editing.searching import merge

    with ExitStack() as stack:
        sources = [stack.enter_context(MapFile(path, read_only=True)) for path in (args.map, *args.others)]
        _report(args, merge(sources, args.output, config_for(sources[0], args)))


def _refine(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.editing.searching import refine

    with MapFile(args.map, read_only=True) as source:
        _report(args, refine(source, args.output, config_for(source, args)))


def _remove(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.editing.removal import Selection, remove

    selection = Selection(args.robot, args.session, args.since, args.until, args.area)
    with MapFile(args.map, read_only=True) as source:
        _report(args, remove(source, args.output, selection))


def _retract(args: argparse.Namespace) -> None:
    from loop_closure_ros.map_tools.editing.removal import retract

    with MapFile(args.map, read_only=True) as source:
        retract(source, args.output, args.loops, args.reason or "retracted on request")
    _report(args, [f"Retracted {len(set(args.loops))} loops, and wrote {args.output}"])


def _report(args: argparse.Namespace, lines: list[str]) -> None:
    print(*lines, sep="\n")
    with MapFile(args.output, read_only=True) as written:
        for (robot, session), frame in frames_of_sessions(written).items():
            if frame:
                print(f"Session {robot}/{session} is not joined to the map's frame")


def _reindex(args: argparse.Namespace) -> None:
    from loop_closure_ros.places.reindexing import reindex

    config = config_from(args)
    limit_threads(config.threads)
    with MapFile(args.map, read_only=True) as source:
        if not args.output:
            source.close()
        opened = edited_copy(source, args.output) if args.output else MapFile(args.map)
        with opened as target, working("indexing"):
            reindex(target, config, args.extract)
    path = args.output or args.map
    print(f"Re-indexed {len(target)} keyframes of {path} for {config.backend} on {config.feature_kind} features")
