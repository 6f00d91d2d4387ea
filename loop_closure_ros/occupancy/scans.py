"""A view's points flattened to what a laser scanner would give: the nearest obstacle on each bearing."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, make_pose
from loop_closure_ros.geometry.sphere import facing
from loop_closure_ros.occupancy.clouds import Cloud
from loop_closure_ros.parameters.grid import GridParameters

MIN_BEAM = math.radians(0.5)
RAYS_PER_BEAM = 2  # Across it, at least.
MIN_POINTS = 8  # Fewer on one beam and at one range are noise.
MIN_STEREO_POINTS = 16  # To mark a cell, since the points of one block err together. Fewer still end a beam.
SURFACE_SIGMAS = 4  # How deep the points of one surface lie.
MAX_GROUND_TILT = math.radians(12)


class Scan(NamedTuple):
    """Its frame has the origin at the camera, and z up. Positions are (N, 2), in metres."""

    T_body_scan: Pose
    obstacles: Array
    outline: Array  # Of the area that is free, as a polygon.
    blind_range: float  # A low obstacle that is nearer lies below the view.


def scan_of(cloud: Cloud, T_map_body: Pose, T_body_camera: Pose, parameters: GridParameters) -> Scan:
    up = _up_in_body(T_map_body)
    T_body_scan = make_pose(facing(up), T_body_camera[:3, 3])
    R_scan_camera = T_body_scan[:3, :3].T @ T_body_camera[:3, :3]
    x, y, z = R_scan_camera.astype(np.float32) @ cloud.rays.T
    level = np.hypot(x, y)
    camera_height = float(up @ T_body_camera[:3, 3])
    heights = camera_height + z * cloud.ranges
    ranges = level * cloud.ranges

    beam_count = int(math.tau / max(MIN_BEAM, RAYS_PER_BEAM * cloud.spacing))
    is_used = (cloud.ranges >= parameters.min_range) & (heights <= parameters.max_height)
    beams = np.rint(np.arctan2(y[is_used], x[is_used]) * beam_count / math.tau).astype(int) % beam_count
    ranges = ranges[is_used]
    is_obstacle = heights[is_used] >= parameters.min_height

    reach = parameters.max_range
    if cloud.is_stereo:  # No further than it can tell one cell from the next.
        reach = min(reach, math.sqrt(parameters.resolution / cloud.sigma))
    ranges = np.minimum(ranges, 2 * reach)
    find_nearest = partial(
        _nearest_surfaces, beams[is_obstacle], ranges[is_obstacle], beam_count, cloud.sigma, parameters.resolution
    )
    nearest = find_nearest(MIN_POINTS)
    free = np.minimum(np.minimum(nearest, _furthest_seen(beams, ranges, beam_count)), reach)
    if cloud.is_stereo:
        nearest = find_nearest(MIN_STEREO_POINTS)
    is_hit = nearest <= reach

    bearings = np.arange(beam_count) * math.tau / beam_count
    directions = np.column_stack([np.cos(bearings), np.sin(bearings)])
    is_corner = (free + np.roll(free, 1) + np.roll(free, -1)) > 0
    obstacles = directions[is_hit] * nearest[is_hit, None]
    outline = directions[is_corner] * free[is_corner, None]
    blind_range = _blind_range(camera_height - parameters.min_height, float(np.nanmin(z)), reach)
    return Scan(T_body_scan, obstacles.astype(np.float32), outline.astype(np.float32), blind_range)


def _up_in_body(T_map_body: Pose) -> Array:
    """A body that is nearly level drives on the floor, so neither a ramp nor a tilted map makes that an obstacle."""
    vertical = T_map_body[2, :3]
    if vertical[2] > math.cos(MAX_GROUND_TILT):
        return np.array([0.0, 0.0, 1.0])
    return vertical


def _sorted_by_beam(beams: Array, ranges: Array) -> tuple[Array, float]:
    """`beam * span + range` in rising order, and the span. One plain sort is far faster than `lexsort`."""
    span = 2 * float(ranges.max(initial=0)) + 1
    return np.sort(beams * span + ranges), span


def _nearest_surfaces(
    beams: Array, ranges: Array, beam_count: int, sigma: float, resolution: float, min_points: int
) -> Array:
    """For each beam, the median range of the nearest cluster of points, or infinity."""
    keys, span = _sorted_by_beam(beams, ranges)
    beams, ranges = np.divmod(keys, span)
    thickness = np.minimum(resolution + SURFACE_SIGMAS * sigma * ranges**2, span / 2)
    ends = np.searchsorted(keys, keys + thickness)
    starts = np.flatnonzero(ends - np.arange(len(keys)) >= min_points)
    found, first = np.unique(beams[starts], return_index=True)
    starts = starts[first]
    nearest = np.full(beam_count, np.inf)
    nearest[found.astype(int)] = ranges[(starts + ends[starts]) // 2]
    return nearest


def _furthest_seen(beams: Array, ranges: Array, beam_count: int) -> Array:
    """For each beam, the range that enough of its points reach, or 0."""
    keys, span = _sorted_by_beam(beams, ranges)
    counts = np.bincount(beams, minlength=beam_count)
    has_enough = counts >= MIN_POINTS
    furthest = np.zeros(beam_count)
    furthest[has_enough] = keys[counts.cumsum()[has_enough] - MIN_POINTS] % span
    return furthest


def _blind_range(drop: float, lowest_ray_z: float, reach: float) -> float:
    """Where the lowest ray has come down by `drop` metres."""
    if drop <= 0:
        return 0.0
    if lowest_ray_z >= 0:
        return reach
    return min(reach, drop / math.tan(math.asin(min(1.0, -lowest_ray_z))))
