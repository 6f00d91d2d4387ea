"""`map align`: putting a map in a floor plan's frame."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import Array, Pose, exp
from loop_closure_ros.map_tools.editing.new_map import edited_copy
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.named_places import find_place, place_poses
from loop_closure_ros.maps.placement import poses_in_map_frame, store_solution

MIN_SPREAD = 0.5  # Metres from their centre, as an RMS. Closer places give no heading.
MAX_MISFIT = 0.15  # Share of the spread. More is a wrong coordinate or unit, and no drift.


def align(source: MapFile, target: Path, surveyed: Mapping[str, tuple[float, float]]) -> list[str]:
    """Write the map with each named place at its x and y on the plan, and return what was done.

    It replaces an earlier alignment.
    """
    if len(surveyed) < 2:
        raise InputError(f"an alignment needs two or more places, not {len(surveyed)}")
    placed = poses_in_map_frame(source)
    located = {pose.id for pose in source.poses() if pose.T_odom_body is not None}
    if located.isdisjoint(placed):
        raise InputError(f"{source.path} was made without odometry, so it does not know which way is up")
    T_map_places = place_poses(source, placed)
    for name in surveyed:
        if find_place(source, name).keyframe not in placed:
            raise InputError(f"the place {name!r} is in a session that is not joined to the map's frame")
    T_world_map = _fitted(np.array([T_map_places[name][:2, 3] for name in surveyed]), np.array(list(surveyed.values())))

    with edited_copy(source, target) as copy:
        for place in copy.places():
            T_world_place = None
            if place.name in surveyed:
                T_world_place = T_world_map @ T_map_places[place.name]
                T_world_place[:2, 3] = surveyed[place.name]
            copy.set_place(replace(place, T_world_place=T_world_place))
        store_solution(copy, {keyframe: T_world_map @ T_map_body for keyframe, T_map_body in placed.items()})
        copy.set_last_poses(
            last._replace(region=replace(last.region, T_map_body=T_world_map @ last.region.T_map_body))
            for last in copy.last_poses()
        )
        T_world_places = place_poses(copy, copy.corrected())

    report = [f"Wrote {target} in the plan's frame"]
    for name, position in surveyed.items():
        before = math.dist((T_world_map @ T_map_places[name])[:2, 3], position)
        after = math.dist(T_world_places[name][:2, 3], position)
        report.append(f"  {name}: off by {before:.3f} m after a rigid fit, and by {after:.3f} m after optimising")
    return report


def _fitted(in_map: Array, on_plan: Array) -> Pose:
    """`T_world_map`: the turn about z and the shift that fit best, by least squares."""
    if not np.isfinite(on_plan).all():
        raise InputError(f"the coordinates {on_plan.tolist()} are not all finite")
    sources = in_map @ (1, 1j)
    targets = on_plan @ (1, 1j)
    spread = min(sources.std(), targets.std())
    if spread < MIN_SPREAD:
        raise InputError(f"the places lie within {spread:.2f} m of their centre, which is too close to give a heading")
    heading = np.angle(np.vdot(sources - sources.mean(), targets - targets.mean()))
    shifts = targets - np.exp(1j * heading) * sources
    if shifts.std() > MAX_MISFIT * spread:
        raise InputError(
            f"the places do not fit their coordinates: they are off by {shifts.std():.2f} m, and spread over "
            f"{sources.std():.2f} m in the map and {targets.std():.2f} m on the plan; "
            "check the names, that the unit is metres, and that y points to the left of x"
        )
    return exp(np.array([shifts.mean().real, shifts.mean().imag, 0, 0, 0, heading]))
