"""Setting, finding and removing the places that people have named."""

import math
from collections.abc import Mapping
from dataclasses import replace

from loop_closure_ros.consistency.network import Network
from loop_closure_ros.errors import InputError, MapError
from loop_closure_ros.geometry.poses import IDENTITY, Pose, between
from loop_closure_ros.geometry.similarity import rigid
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import poses_in_map_frame
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose
from loop_closure_ros.records.places import NamedPlace

MAX_NAME_LENGTH = 200


def place_poses(map_file: MapFile, placed: Mapping[KeyframeId, Pose]) -> dict[str, Pose]:
    """`T_map_place` by name, of the places whose keyframes are among those `placed`."""
    places = (place for place in map_file.places() if place.keyframe in placed)
    return {place.name: placed[place.keyframe] @ place.T_body_place for place in places}


def describe_place(place: NamedPlace, placed: Mapping[KeyframeId, Pose]) -> str:
    """`placed` are the poses in the map's frame."""
    if place.keyframe not in placed:
        return f"{place.name}: at keyframe {place.keyframe}, which is not joined to the map's frame"
    T_map_place = placed[place.keyframe] @ place.T_body_place
    x, y, z = T_map_place[:3, 3].round(3) + 0.0
    heading = math.degrees(math.atan2(T_map_place[1, 0], T_map_place[0, 0]))
    return f"{place.name}: x {x:.3f}, y {y:.3f}, z {z:.3f}, heading {heading:.1f} degrees"


def place_at_pose(map_file: MapFile, name: str, T_map_place: Pose) -> NamedPlace:
    """Tied to the nearest keyframe."""
    placed = poses_in_map_frame(map_file)
    if not placed:
        raise InputError(f"no keyframe of {map_file.path} has a pose yet, so there is nothing to tie a place to")
    nearest = min(placed, key=lambda keyframe: math.dist(placed[keyframe][:3, 3], T_map_place[:3, 3]))
    return NamedPlace(name, nearest, between(placed[nearest], T_map_place))


def place_at_robot(name: str, keyframe: KeyframePose, T_odom_body: Pose | None = None) -> NamedPlace:
    """At a keyframe, or where its session's odometry has the robot now."""
    if T_odom_body is None or keyframe.T_odom_body is None:
        return NamedPlace(name, keyframe.id, IDENTITY)
    return NamedPlace(name, keyframe.id, between(keyframe.T_odom_body, T_odom_body))


def newest_keyframe(map_file: MapFile, robot: str | None = None) -> KeyframePose:
    """Of one robot, or of any."""
    for pose in reversed(map_file.poses()):
        if robot is None or pose.id.robot == robot:
            return pose
    whose = "" if robot is None else f" of the robot {robot!r}"
    raise InputError(f"{map_file.path} holds no keyframe{whose}")


def store_place(map_file: MapFile, place: NamedPlace) -> None:
    """It replaces the place of the same name."""
    name = place.name
    if not name.strip() or not name.isprintable() or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a place's name is 1 to {MAX_NAME_LENGTH} printable characters, not {name[:80]!r}")
    _check_writable(map_file)
    map_file.set_place(place)


def forget_place(map_file: MapFile, name: str) -> None:
    _check_writable(map_file)
    map_file.remove_place(find_place(map_file, name).name)


def find_place(map_file: MapFile, name: str) -> NamedPlace:
    places = {place.name: place for place in map_file.places()}
    if name not in places:
        raise InputError(f"the map has no place {name!r}; it has {', '.join(map(repr, places)) or 'none'}")
    return places[name]


def hand_over_places(map_file: MapFile, keyframe: KeyframeId, anchor: KeyframeId, network: Network) -> None:
    """Tie the places of a keyframe that is about to go to another, by the shortest way between the two."""
    for place in map_file.places():
        if place.keyframe == keyframe:
            prior = network.ways(keyframe, [anchor]).prior(anchor)
            S_anchor_body = IDENTITY if prior is None else prior.S_match_query
            T_anchor_place = rigid(S_anchor_body @ place.T_body_place)
            map_file.set_place(replace(place, keyframe=anchor, T_body_place=T_anchor_place))


def _check_writable(map_file: MapFile) -> None:
    if map_file.read_only:
        raise MapError(f"the map {map_file.path} is read-only, so its places cannot be changed")
