"""`map repair`: a sound map from all that can be read of a damaged one."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import Pose, between
from loop_closure_ros.geometry.similarity import from_pose
from loop_closure_ros.map_tools.damage.check import undescribed_keyframes
from loop_closure_ros.map_tools.damage.salvage import Salvaged, salvage
from loop_closure_ros.map_tools.editing.new_map import new_map_path
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.database import Database
from loop_closure_ros.maps.encoding import pack_image
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.migration import loop_edge
from loop_closure_ros.maps.placement import store_solution
from loop_closure_ros.maps.progress import progress, working
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.pixels import check_size
from loop_closure_ros.places.reindexing import reindex
from loop_closure_ros.records.edges import Edge, EdgeId, EdgeKind, GraphChange
from loop_closure_ros.records.keyframes import Features, KeyframeId, KeyframePose, Unit, ViewId
from loop_closure_ros.records.loops import Kind

NO_FEATURES = Features(np.empty((0, 2), np.float32), np.empty(0, np.float32), np.empty((0, 0), np.uint8))
KIND = "(SELECT value FROM properties WHERE name = 'features')"
WITHOUT_IMAGE = "WHERE (keyframe, view) NOT IN (SELECT keyframe, view FROM view_images)"
WITHOUT_FEATURES = f"WHERE (keyframe, view) NOT IN (SELECT keyframe, view FROM view_features WHERE kind = {KIND})"
UNCOUNTED = {"loops": "loops", "places": "named places", "preceding_images": "preceding images"}


def repair(source: Path, target: Path, config_of: Callable[[MapFile], Config]) -> list[str]:
    """Return a sentence for each thing that was lost or made again. `config_of` gives the parameters for the latter."""
    with new_map_path(target) as path:
        salvaged = salvage(source, path)
        without_image, without_features, without_description = _fill_gaps(path)
        with MapFile(path) as map_file, map_file.atomically():
            config = config_of(map_file)
            report = [f"Saved {len(map_file)} keyframes to {target}", *_losses(salvaged)]
            if without_image:
                report.append(f"Lost the images of {_listed(without_image)}, which are now black")
            if without_features:
                _extract(map_file, without_features, config)
                report.append(f"Extracted the features of {_listed(without_features)} again")
            lost_model = {"model", "properties"} & set(salvaged.damaged_tables)
            if without_description or lost_model or undescribed_keyframes(map_file):
                with working("indexing"):
                    reindex(map_file, config)
                report.append(f"Indexed the keyframes again for {config.backend}")
            if salvaged.lost_keyframes or {"edges", "keyframes"} & set(salvaged.damaged_tables):
                report.append(f"Made {_restore_edges(map_file)} edges again, from the loops and the poses")
            if "graph" in salvaged.damaged_tables:
                store_solution(map_file)
                report.append("Solved the graph again")
    return report


def _losses(salvaged: Salvaged) -> list[str]:
    losses = []
    if salvaged.damaged_tables:
        losses.append(f"Damaged tables: {', '.join(salvaged.damaged_tables)}")
    losses.append(f"Lost {salvaged.lost_keyframes} keyframes, and {salvaged.lost_loops} loops with them")
    if salvaged.lost_views:
        losses.append(f"Lost {salvaged.lost_views} views of keyframes that have others")
    losses += [f"Lost the place {name!r}" for name in salvaged.lost_places]
    losses += [f"Some {UNCOUNTED[table]} may be lost" for table in salvaged.damaged_tables if table in UNCOUNTED]
    if "inverse_depths" in salvaged.damaged_tables:
        losses.append("Some inverse depths may be lost; with odometry, they are triangulated when needed")
    return losses


def _listed(views: list[ViewId], most: int = 10) -> str:
    names = [f"{keyframe} (camera{view})" if view else str(keyframe) for keyframe, view in views[:most]]
    rest = f" and {len(views) - most} more" if len(views) > most else ""
    return f"the keyframes {', '.join(names)}{rest}"


def _fill_gaps(path: Path) -> tuple[list[ViewId], list[ViewId], bool]:
    """Give blank ones to the views without an image or without features. Return those, and if a description lacks."""
    with Database(path, read_only=False) as database, database.transaction() as sql:
        names = "SELECT robot, session, number, view FROM keyframes JOIN views ON keyframe = id"
        without_image = list(database.read(_view_id, f"{names} {WITHOUT_IMAGE}"))
        without_features = list(database.read(_view_id, f"{names} {WITHOUT_FEATURES}"))
        sizes = sql.execute(f"SELECT keyframe, view, width, height FROM views {WITHOUT_IMAGE}").fetchall()
        for row, view, width, height in sizes:
            check_size(width, height)
            black = pack_image(np.zeros((height, width), np.uint8))
            sql.execute("INSERT INTO view_images (keyframe, view, image) VALUES (?, ?, ?)", (row, view, black))
        blank = f"SELECT keyframe, view, {KIND}, ?, ?, ? FROM views {WITHOUT_FEATURES}"
        sql.execute(f"INSERT INTO view_features {blank}", rows.feature_columns(NO_FEATURES))
        undescribed = sql.execute("SELECT 1 FROM keyframes WHERE id NOT IN (SELECT keyframe FROM descriptions)")
        return without_image, without_features, bool(undescribed.fetchall())


def _view_id(robot: str, session: int, number: int, view: int) -> ViewId:
    return ViewId(KeyframeId(robot, session, number), view)


def _extract(map_file: MapFile, views: list[ViewId], config: Config) -> None:
    extractor = Extractor(config)
    for view_id in progress(views, "features"):
        view = replace(map_file.view(*view_id), features=extractor.extract(map_file.keyframe(*view_id)))
        map_file.set_view(view.with_unit(metric_odometry=view.unit is not Unit.ARBITRARY))
    if config.feature_kind != map_file.properties()["features"]:
        reindex(map_file, config)


def _restore_edges(map_file: MapFile) -> int:
    """Give each metric loop its edge, and join the neighbours of a session that have come apart."""
    edges = {edge.id: edge for edge in map_file.edges()}
    loops = [loop_edge(loop) for loop in map_file.constraints() if loop.kind is Kind.METRIC]
    restored = [edge for edge in loops if edge.id not in edges]
    pairs = {(edge.source, edge.target) for edge in [*edges.values(), *restored] if edge.has_position}
    parts = DisjointSet(pose.id for pose in map_file.poses())
    for source, target in pairs:
        parts.merge(source, target)

    corrected = map_file.corrected()
    for older, newer in pairwise(sorted(map_file.poses(), key=lambda pose: pose.id)):
        if older.id.session_id != newer.id.session_id or (older.id, newer.id) in pairs:
            continue
        if newer.id.number > older.id.number + 1 and parts.connected(older.id, newer.id):
            continue
        edge = _step_between(older, newer, corrected)
        if edge is not None:
            restored.append(edge)
            parts.merge(older.id, newer.id)
    retracted = tuple(EdgeId(loop.match.id, loop.query.id, EdgeKind.LOOP) for loop, why in map_file.loops() if why)
    map_file.apply(GraphChange(edges=tuple(restored), removed=retracted))  # A stray page may be an outdated one.
    return len(restored)


def _step_between(older: KeyframePose, newer: KeyframePose, corrected: dict[KeyframeId, Pose]) -> Edge | None:
    """The corrected poses still hold what tracking and the loops said about the step."""
    if older.id in corrected and newer.id in corrected:
        motion = between(corrected[older.id], corrected[newer.id])
    elif older.T_odom_body is not None and newer.T_odom_body is not None:
        motion = between(older.T_odom_body, newer.T_odom_body)
    else:
        return None
    variances = step_sigmas(motion, OdometryParameters()) ** 2 * (newer.id.number - older.id.number)
    return Edge(older.id, newer.id, EdgeKind.MERGED, *from_pose(motion, np.diag(variances)))
