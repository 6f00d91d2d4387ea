"""`map remove` and `map retract`: taking keyframes and loops out of a map."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.map_tools.editing.bridging import bridges, nearest_survivors, network_around, only_connecting
from loop_closure_ros.map_tools.editing.new_map import edited_copy
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import hand_over_places
from loop_closure_ros.maps.placement import map_poses, poses_in_map_frame, store_solution
from loop_closure_ros.maps.progress import progress, working
from loop_closure_ros.maps.rows import loop_ends
from loop_closure_ros.records.edges import EdgeId, EdgeKind, GraphChange
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.loops import Retraction


@dataclass(frozen=True)
class Selection:
    """The keyframes that meet every condition that is given. Bounds are included."""

    robot: str | None = None
    session: int | None = None
    since: int | None = None  # Stamps.
    until: int | None = None
    area: Sequence[float] | None = None  # x and y of two opposite corners, in the map's frame.

    def of(self, map_file: MapFile) -> set[KeyframeId]:
        if self == Selection():
            raise InputError("say what to remove: a robot, a session, a span of time or an area")
        placed = {} if self.area is None else poses_in_map_frame(map_file)
        chosen = {pose.id for pose in map_file.poses() if self._holds(pose) and self._covers(placed.get(pose.id))}
        robots = sorted({keyframe.robot for keyframe in chosen})
        if self.session is not None and len(robots) > 1:
            raise InputError(f"the robots {robots} each have a session {self.session}; name one of them")
        if not chosen:
            raise InputError(f"no keyframe of {map_file.path} meets the conditions; `map info` shows what it holds")
        if len(chosen) == len(map_file):
            raise InputError(f"every keyframe of {map_file.path} meets the conditions, which would leave no map")
        return chosen

    def _holds(self, pose: KeyframePose) -> bool:
        return (
            self.robot in (None, pose.id.robot)
            and self.session in (None, pose.id.session)
            and (self.since is None or pose.stamp >= self.since)
            and (self.until is None or pose.stamp <= self.until)
        )

    def _covers(self, T_map_body: Pose | None) -> bool:
        if self.area is None:
            return True
        if T_map_body is None:
            return False
        x0, y0, x1, y1 = self.area
        x, y = T_map_body[:2, 3]
        return min(x0, x1) <= x <= max(x0, x1) and min(y0, y1) <= y <= max(y0, y1)


def remove(source: MapFile, target: Path, selection: Selection) -> list[str]:
    """Write the map without the selected keyframes, and return what was done.

    What a part of a session measured stays, as edges between its neighbours. A whole session may be removed for being
    wrong, so it leaves only the edges without which the map would fall apart.
    """
    removed = selection.of(source)
    with edited_copy(source, target, purge=True) as copy:
        placed = map_poses(copy)
        with working("bridging"):
            network = network_around(removed, copy.edges())
            nearest = nearest_survivors(removed, network)
            new_edges = bridges(network, nearest)
        report = [f"Removed {len(removed)} keyframes; {len(copy) - len(removed)} are in {target}"]
        for place in copy.places():
            if place.keyframe in removed and place.keyframe in nearest:
                hand_over_places(copy, place.keyframe, nearest[place.keyframe], network)
            elif place.keyframe in removed:
                copy.remove_place(place.name)
                report.append(f"Removed the place {place.name!r}: no keyframe that stays is joined to it")
        copy.remove(progress(sorted(removed), "removing"))

        kept = [pose.id for pose in copy.poses()]
        edges = copy.edges()
        if {keyframe.session_id for keyframe in kept}.isdisjoint(keyframe.session_id for keyframe in removed):
            new_edges = only_connecting(new_edges, kept, edges)
        existing = {edge.id for edge in edges}
        copy.apply(GraphChange(edges=tuple(edge for edge in new_edges if edge.id not in existing)))
        store_solution(copy, placed)
    return report


def retract(source: MapFile, target: Path, constraint_ids: Sequence[str], reason: str) -> None:
    """Write the map with these loops taken back."""
    loops = []
    for constraint_id in constraint_ids:
        ends = loop_ends(constraint_id)
        if len(ends) != 2 or not source.holds_loop(*ends):
            raise InputError(f"no loop {constraint_id!r} stands in {source.path}; an export's loops.csv has the ids")
        query, match = ends
        loops.append(EdgeId(match, query, EdgeKind.LOOP))
    with edited_copy(source, target) as copy:
        placed = map_poses(copy)
        for constraint_id in constraint_ids:
            copy.retract(Retraction(constraint_id, reason))
        copy.apply(GraphChange(removed=tuple(loops)))
        store_solution(copy, placed)
