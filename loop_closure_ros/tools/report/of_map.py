"""The report of a stored map."""

from dataclasses import replace
from functools import partial
from itertools import product, starmap
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.features.correspondences import matched_pixels, prematch
from loop_closure_ros.geometry.poses import Pose, between
from loop_closure_ros.maps.database import OWNER_ONLY
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, map_poses
from loop_closure_ros.maps.progress import progress
from loop_closure_ros.places.view_pairs import ViewPair, facing_alike
from loop_closure_ros.records.keyframes import Unit, View, ViewId
from loop_closure_ros.records.loops import Kind, LoopConstraint
from loop_closure_ros.tools.report.content import content
from loop_closure_ros.tools.report.narrative import Note, counted, events
from loop_closure_ros.tools.report.page import is_page, page
from loop_closure_ros.tools.report.pictures import drawn_inliers, featured_loops, thumbnails
from loop_closure_ros.tools.report.subject import ImagePair, ShownLoop, Subject


def write_map_report(map_file: MapFile, path: Path) -> None:
    """It replaces an earlier report, but no other file. It holds camera images, so it is as private as a new map."""
    if path.exists() and not (path.is_file() and is_page(path)):
        raise InputError(f"{path} exists and is no report; name another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as scratch:
        draft = Path(scratch) / "report.html"
        draft.touch(OWNER_ONLY)
        draft.write_text(_map_page(map_file), encoding="utf-8")
        draft.replace(path)


def _map_page(map_file: MapFile) -> str:
    subject = _with_inliers(_subject(map_file), map_file)
    pictures = thumbnails(subject, map_file, None)
    notes = [_extent(subject), *events(subject)]
    if not subject.loops:
        notes.append(Note("The map holds no loop. loop-closure map refine searches for more."))
    if map_file.damaged:
        text = f"{counted(len(map_file.damaged), 'keyframe')} could not be read. Run loop-closure map check."
        notes.append(Note(text, warning=True, keyframe=min(map_file.damaged)))
    return page(content(subject, notes, pictures) | {"map": str(map_file.path)})


def _subject(map_file: MapFile) -> Subject:
    keyframes = map_file.poses()
    newest = {pose.id.session_id: pose.id for pose in keyframes}
    views = filter(None, (map_file.unless_damaged(map_file.view, keyframe) for keyframe in newest.values()))
    return Subject(
        title=Path(map_file.path or "").name,
        keyframes=keyframes,
        corrected=map_poses(map_file),
        parts=frames_of_sessions(map_file),
        steps={edge.target: edge.step for edge in map_file.edges() if edge.step is not None},
        metric=any(view.unit is not Unit.ARBITRARY for view in views),
        loops=[
            ShownLoop(loop, _best_views(loop, map_file), retraction, _by_odometry(loop))
            for loop, retraction in map_file.loops()
        ],
        places=map_file.places(),
    )


def _best_views(loop: LoopConstraint, map_file: MapFile) -> ImagePair:
    """A map does not keep which cameras of a rig closed a loop, so those that match best stand for it."""
    queries = map_file.view_poses(loop.query.id)
    matches = map_file.view_poses(loop.match.id)
    if loop.kind is Kind.PLACE:
        poses = list(starmap(ViewPair, product(queries, matches)))
    else:
        poses = facing_alike(queries, matches, loop.T_match_query)
    pairs = [ImagePair(query.view_id, match.view_id) for query, match in poses]

    def score(pair: ImagePair) -> float:
        query = _read(map_file, pair.query)
        match = _read(map_file, pair.match)
        return 0.0 if query is None or match is None else prematch(query, match).score

    return pairs[0] if len(pairs) == 1 else max(pairs, key=score)


def _by_odometry(loop: LoopConstraint) -> Pose | None:
    """Nor does it keep the prior that a loop was tested against."""
    query, match = loop.query, loop.match
    if query.id.session_id != match.id.session_id or query.T_odom_body is None or match.T_odom_body is None:
        return None
    return between(match.T_odom_body, query.T_odom_body)


def _with_inliers(subject: Subject, map_file: MapFile) -> Subject:
    """A map keeps no inliers, so the featured loops are matched again."""
    featured = {loop.constraint.id for loop in featured_loops(subject)}
    loops = [
        replace(loop, pair=_matched(loop.pair, map_file)) if loop.constraint.id in featured else loop
        for loop in progress(subject.loops, "matching")
    ]
    return replace(subject, loops=loops)


def _matched(pair: ImagePair, map_file: MapFile) -> ImagePair:
    match = _read(map_file, pair.match)
    query = _read(map_file, pair.query)
    if match is None or query is None:
        return pair
    return pair._replace(inliers=drawn_inliers(np.hstack(matched_pixels(match, query)), match, query))


def _read(map_file: MapFile, view: ViewId) -> View | None:
    return map_file.unless_damaged(partial(map_file.view, view=view.view), view.keyframe)


def _extent(subject: Subject) -> Note:
    robots = {robot for robot, _ in subject.sessions}
    return Note(
        f"The map holds {counted(len(subject.keyframes), 'keyframe')} in {counted(len(subject.sessions), 'session')} "
        f"of {counted(len(robots), 'robot')}, and {counted(len(subject.places), 'named place')}."
    )
