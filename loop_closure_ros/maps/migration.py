"""Format 1, presented as format 2 to a reader, and converted in one transaction by a writer."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from loop_closure_ros.geometry.drift import step_sigmas
from loop_closure_ros.geometry.poses import between
from loop_closure_ros.geometry.similarity import from_pose
from loop_closure_ros.maps import rows
from loop_closure_ros.maps.schema import FORMAT_VERSION, SINCE_FORMAT_2
from loop_closure_ros.parameters.camera import OdometryParameters
from loop_closure_ros.records.edges import Edge, EdgeKind, StepKind
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.loops import Kind, LoopConstraint

KIND = "(SELECT value FROM properties WHERE name = 'features') AS kind"
FROM_FORMAT_1 = {
    "views": """SELECT id AS keyframe, 0 AS view, T_body_camera, width, height, camera,
        CASE WHEN nearness NOT NULL THEN 'sensor' WHEN T_odom_body NOT NULL THEN 'odometry' ELSE 'arbitrary' END
            AS unit,
        NULL AS velocity FROM keyframes LEFT JOIN features ON keyframe = id""",
    "view_images": "SELECT keyframe, 0 AS view, image, depth, right_image, right_camera, T_camera_right FROM images",
    "view_features": f"SELECT keyframe, 0 AS view, {KIND}, pixels, sigmas, descriptors FROM features",
    "inverse_depths": f"""SELECT keyframe, 0 AS view, {KIND}, nearness AS inverse_depths FROM features
        WHERE nearness NOT NULL""",
}
DRIFT_PARAMETERS = "translation_drift", "rotation_drift", "heading_drift"


def present_format_1(sql: sqlite3.Connection) -> None:
    """Temporary views and tables are the connection's own, so the file stays as it is."""
    for name, query in FROM_FORMAT_1.items():
        sql.execute(f"CREATE TEMP VIEW {name} AS {query}")
    sql.execute("CREATE TEMP TABLE edges (source, target, kind, S_source_target, covariance, step)")
    sql.executemany("INSERT INTO edges VALUES (?, ?, ?, ?, ?, ?)", list(_edge_rows(sql)))


def migrate_format_1(sql: sqlite3.Connection) -> None:
    """Call it within a transaction, on a connection that `present_format_1` has prepared."""
    for statement in SINCE_FORMAT_2.split(";"):
        sql.execute(statement.replace("INDEX ", "INDEX main."))
    for name in (*FROM_FORMAT_1, "edges"):
        sql.execute(f"INSERT INTO main.{name} SELECT * FROM temp.{name}")
        sql.execute(f"DROP {'VIEW' if name in FROM_FORMAT_1 else 'TABLE'} temp.{name}")
    sql.execute("DROP TABLE features")
    sql.execute("DROP TABLE images")
    sql.execute("ALTER TABLE keyframes DROP COLUMN T_body_camera")
    sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _edge_rows(sql: sqlite3.Connection) -> Iterator[rows.Columns]:
    """Format 1 has no edges. They follow from its odometry, with the drift that it was made with, and its loops."""
    stored = json.loads(dict(sql.execute("SELECT * FROM properties")).get("graph", "{}"))
    drift = {name: stored[f"odometry.{name}"] for name in DRIFT_PARAMETERS if f"odometry.{name}" in stored}
    poses = dict(rows.read_pose(*row) for row in sql.execute(rows.POSES))
    row_of = {pose.id: row for row, pose in poses.items()}
    located = sorted((pose for pose in poses.values() if pose.T_odom_body is not None), key=lambda pose: pose.id)
    edges = [
        _odometry_edge(
            older, newer, OdometryParameters(**drift), newer.id._replace(number=newer.id.number - 1) in row_of
        )
        for older, newer in pairwise(located)
        if older.id.session_id == newer.id.session_id
    ]
    for row in sql.execute("SELECT * FROM loops WHERE retraction IS NULL AND kind != 'place' ORDER BY rowid"):
        if found := rows.read_loop(poses, *row):
            edges.append(loop_edge(found[0]))
    return ((row_of[edge.source], row_of[edge.target], *rows.edge_columns(edge)) for edge in edges)


def _odometry_edge(older: KeyframePose, newer: KeyframePose, parameters: OdometryParameters, whole: bool) -> Edge:
    """A gap in the numbers stands for dropped keyframes, perhaps whole laps, so odometry across it may be far off."""
    assert older.T_odom_body is not None and newer.T_odom_body is not None
    motion = between(older.T_odom_body, newer.T_odom_body)
    variances = step_sigmas(motion, parameters) ** 2 * (newer.id.number - older.id.number)
    step = StepKind.UNVERIFIED if whole else StepKind.BROKEN
    return Edge(older.id, newer.id, EdgeKind.ODOMETRY, *from_pose(motion, np.diag(variances)), step)


def loop_edge(loop: LoopConstraint) -> Edge:
    similarity = from_pose(loop.T_match_query, loop.covariance, scale_variance=0.01**2)
    edge = Edge(loop.match.id, loop.query.id, EdgeKind.LOOP, *similarity)
    return edge if loop.kind is Kind.METRIC else edge.rotation_only()
