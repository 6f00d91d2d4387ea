"""`map merge` and `map refine`: finding loops among stored keyframes, by the stages that find them on the robot."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.map_tools.editing.appending import append
from loop_closure_ros.map_tools.editing.new_map import new_map_path
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import frames_of_sessions, poses_in_map_frame, store_solution
from loop_closure_ros.maps.progress import progress, working
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.cascade.merging import merged_verdict
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.records.keyframes import KeyframeId, SessionId
from loop_closure_ros.verification.stage import VerificationStage


def merge(sources: Sequence[MapFile], target: Path, config: Config) -> list[str]:
    """Write one map in the frame of the first, and return what was done."""
    for source in sources:
        if not len(source):
            raise InputError(f"{source.path} holds no keyframe")
    first, *others = sources
    report = []
    with new_map_path(target) as path:
        with working("copying"):
            first.copy_to(path)
        ranks = {pose.id: 0 for pose in first.poses()}
        with MapFile(path) as merged, merged.atomically():
            for rank, source in enumerate(others, 1):
                with source.atomically():
                    keyframes, notes = append(merged, source)
                ranks.update(dict.fromkeys(keyframes, rank))
                report += notes
        with closing(_open_stage(path, config)) as stage, stage.map.atomically():
            loops = _find_loops(stage, ranks)
            store_solution(stage.map, poses_in_map_frame(first))
            frames = frames_of_sessions(stage.map)
    report.append(f"Found {loops} loops between the maps, and wrote {len(ranks)} keyframes to {target}")
    for rank, source in enumerate(others, 1):
        own = {frames.get(keyframe.session_id) for keyframe in ranks if ranks[keyframe] == rank}
        rest = {frames.get(keyframe.session_id) for keyframe in ranks if ranks[keyframe] != rank}
        if not own:
            report.append(f"{source.path} adds nothing")
        elif own & rest <= {None}:
            report.append(f"{source.path} stays apart: it shares no place with the other maps that gives a pose")
    return report


def refine(source: MapFile, target: Path, config: Config) -> list[str]:
    """Write the map with the further loops that its whole graph allows, and return what was done."""
    with new_map_path(target) as path:
        with working("copying"):
            source.copy_to(path)
        with closing(_open_stage(path, config)) as stage, stage.map.atomically():
            loops = _find_loops(stage, {pose.id: rank for rank, pose in enumerate(stage.map.poses())})
            store_solution(stage.map, poses_in_map_frame(source))
    return [f"Found {loops} further loops, and wrote {target}"]


def _open_stage(path: Path, config: Config) -> PlaceStage:
    """It culls nothing."""
    keyframes = replace(config.keyframes, keep_all=True)
    map_parameters = replace(config.map, path=str(path), read_only=False)
    with working("indexing"):
        return PlaceStage(replace(config, keyframes=keyframes, map=map_parameters))


def _find_loops(stage: PlaceStage, ranks: Mapping[KeyframeId, int]) -> int:
    """Replay each session, and return the number of new loops that stand.

    A keyframe is compared with those of a lower rank. A session into which it has had a loop is left out, so that no
    evidence counts twice and no retracted loop returns.
    """
    verification = VerificationStage(stage.config.verification)
    before = len(stage.map.constraints())
    linked: defaultdict[KeyframeId, set[SessionId]] = defaultdict(set)
    for loop, _ in stage.map.loops():
        linked[loop.query.id].add(loop.match.id.session_id)
    sessions = {session: index for index, session in enumerate(dict.fromkeys(each.session_id for each in ranks))}
    slot_ranks = np.array([ranks[keyframe] for keyframe in stage.indexed])
    slot_sessions = np.array([sessions[keyframe.session_id] for keyframe in stage.indexed])

    queries = [keyframe for keyframe in stage.indexed if ranks[keyframe] > 0]
    queries.sort(key=lambda keyframe: (sessions[keyframe.session_id], keyframe.number))
    for query in progress(queries, "searching"):
        among = slot_ranks < ranks[query]
        among &= ~np.isin(slot_sessions, [sessions[session] for session in linked[query]])
        prepared = stage.map.unless_damaged(stage.recall, query)
        if prepared is not None:
            candidates = stage.propose(prepared, among)
            verdict = verification.verify(candidates)
            again = stage.propose_again(prepared, candidates, verdict)
            stage.decide(verdict if again is None else merged_verdict(verdict, verification.verify(again)))
    return len(stage.map.constraints()) - before
