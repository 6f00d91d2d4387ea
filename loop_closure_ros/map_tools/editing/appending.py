"""Copying one map's keyframes into another, value for value, with their edges, loops and places."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.records.edges import GraphChange
from loop_closure_ros.records.keyframes import KeyframeId, SessionId
from loop_closure_ros.records.loops import Retraction


def append(target: MapFile, source: MapFile) -> tuple[list[KeyframeId], list[str]]:
    """Return the new keyframes, and what else the user should know. They get no corrected poses."""
    _check_features(target, source)
    if not _has_same_index(target, source):
        target.set_properties(identity="")
    sessions = _new_sessions(target, source)
    ids = {pose.id: KeyframeId(*sessions[pose.id.session_id], pose.id.number) for pose in source.poses()}
    new = {old: keyframe for old, keyframe in ids.items() if keyframe not in target}
    for old, keyframe in progress(new.items(), "copying"):
        target.copy_keyframe(source, old, keyframe)

    edges = (edge for edge in source.edges() if edge.source in new or edge.target in new)
    target.apply(GraphChange(edges=tuple(replace(e, source=ids[e.source], target=ids[e.target]) for e in edges)))
    for loop, retraction in source.loops():
        if loop.query.id in new or loop.match.id in new:
            query = replace(loop.query, id=ids[loop.query.id])
            match = replace(loop.match, id=ids[loop.match.id])
            renamed = replace(loop, query=query, match=match)
            target.add_loops([renamed])
            if retraction is not None:
                target.retract(Retraction(renamed.id, retraction))

    notes = [
        f"Session {old[0]}/{old[1]} of {source.path} is now {session[0]}/{session[1]}"
        for old, session in sessions.items()
        if old != session
    ]
    return list(new.values()), notes + _append_places(target, source, ids)


def _check_features(target: MapFile, source: MapFile) -> None:
    wanted = target.properties().get("features")
    found = source.properties().get("features")
    if found != wanted:
        raise InputError(
            f"{source.path} holds {found} features, and the first map {wanted}; convert one with `map reindex`"
        )


def _has_same_index(one: MapFile, other: MapFile) -> bool:
    """Whether their descriptions can be compared."""
    if one.properties().get("identity") != other.properties().get("identity"):
        return False
    model = one.model()
    other_model = other.model()
    return model.keys() == other_model.keys() and all(np.array_equal(model[key], other_model[key]) for key in model)


def _new_sessions(target: MapFile, source: MapFile) -> dict[SessionId, SessionId]:
    """A session keeps its number if that is free. One that both maps hold, as two copies of a map do, is one."""
    shared = _shared_sessions(target, source)
    own = dict.fromkeys(pose.id.session_id for pose in source.poses())
    taken = {pose.id.session_id for pose in target.poses()}
    sessions = {}
    for session in own:
        robot, _ = session
        if session in shared:
            sessions[session] = shared[session]
        elif session in taken:
            sessions[session] = robot, 1 + max(number for name, number in (*taken, *own) if name == robot)
        else:
            sessions[session] = session
        taken.add(sessions[session])
    return sessions


def _shared_sessions(target: MapFile, source: MapFile) -> dict[SessionId, SessionId]:
    """Those with a keyframe of the same robot, number, stamp and image."""
    held = {(pose.id.robot, pose.id.number, pose.stamp): pose.id for pose in target.poses()}
    shared = {}
    for pose in source.poses():
        twin = held.get((pose.id.robot, pose.id.number, pose.stamp))
        if twin is not None and pose.id.session_id not in shared and target.jpeg(twin) == source.jpeg(pose.id):
            shared[pose.id.session_id] = twin.session_id
    return shared


def _append_places(target: MapFile, source: MapFile, ids: Mapping[KeyframeId, KeyframeId]) -> list[str]:
    notes = []
    taken = {place.name: place for place in target.places()}
    for place in source.places():
        copy = replace(place, keyframe=ids[place.keyframe], T_world_place=None)
        other = taken.get(place.name)
        if other is not None:
            if other.keyframe == copy.keyframe and np.array_equal(other.T_body_place, copy.T_body_place):
                continue
            names = (f"{place.name} ({number})" for number in count(2))
            copy = replace(copy, name=next(name for name in names if name not in taken))
            notes.append(f"The place {place.name!r} of {source.path} is now {copy.name!r}")
        if place.T_world_place is not None:
            notes.append(f"The place {copy.name!r} no longer aligns the map, whose frame is the first map's")
        taken[copy.name] = copy
        target.set_place(copy)
    return notes
