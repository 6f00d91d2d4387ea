"""The report of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.records.keyframes import SessionId
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.tools.report.content import content
from loop_closure_ros.tools.report.narrative import Note, counted, events, why_no_loop
from loop_closure_ros.tools.report.page import page
from loop_closure_ros.tools.report.pictures import thumbnails
from loop_closure_ros.tools.report.search_log import SearchLog
from loop_closure_ros.tools.report.subject import Subject


def write_report(path: Path, title: str, pipeline: Pipeline, log: SearchLog, summary: Mapping[str, Any]) -> None:
    subject = _subject(title, pipeline, log)
    notes = [_extent(subject, summary["frames"]), *events(subject)]
    if not subject.loops:
        notes.insert(1, why_no_loop(subject))
    notes += [Note(text, warning=True) for text in _faults(pipeline, log)]
    data = content(subject, notes, thumbnails(subject, pipeline.place.map, log.album))
    data["run"] = {"summary": summary, "similarity": log.similarity.for_page()}
    path.write_text(page(data), encoding="utf-8")


def _subject(title: str, pipeline: Pipeline, log: SearchLog) -> Subject:
    own = {pose.id.session_id for pose in pipeline.keyframes}
    earlier = [pose for pose in pipeline.place.map.poses() if pose.id.session_id not in own]
    keyframes = earlier + pipeline.keyframes
    corrected = {pose.id: pipeline.corrected(pose.id) for pose in keyframes}
    return Subject(
        title=title,
        keyframes=keyframes,
        corrected={keyframe: pose for keyframe, pose in corrected.items() if pose is not None},
        parts=_parts(pipeline),
        steps=log.steps,
        metric=log.metric,
        loops=[log.shown(loop, pipeline.retracted.get(loop.id)) for loop in pipeline.loops],
        places=pipeline.place.map.places(),
        attempts=log.attempts,
        earlier={pose.id.session_id for pose in earlier},
    )


def _parts(pipeline: Pipeline) -> dict[SessionId, int]:
    """Each session that is not in the map's frame is shown in one of its own. Without the graph, none is joined."""
    graph = pipeline.graph
    if graph is None:
        with_odometry = {pose.id.session_id: None for pose in pipeline.keyframes if pose.T_odom_body is not None}
        return {session: part for part, session in enumerate(with_odometry)}
    in_graph = {keyframe.session_id: None for keyframe in graph.poses()}
    parts = {session: 0 if graph.anchored(session) else part for part, session in enumerate(in_graph, 1)}
    placed = {pose.id.session_id for pose in pipeline.keyframes if graph.pose(pose.id) is not None}
    return dict.fromkeys(placed, 0) | parts  # A session may have been culled whole.


def _extent(subject: Subject, frames: int) -> Note:
    sessions = len(subject.sessions) - len(subject.earlier)
    text = f"{counted(frames, 'frame')} gave {counted(len(subject.own_keyframes), 'keyframe')}"
    if sessions > 1:
        text += f" in {sessions} sessions"
    if subject.earlier:
        text += f", beside {len(subject.keyframes) - len(subject.own_keyframes):,} that the map held already"
    return Note(f"{text}.")


def _faults(pipeline: Pipeline, log: SearchLog) -> Iterator[str]:
    yield from (f"Self-check: {finding}." for finding in pipeline.place.findings.values())
    yield from (f"Input: {warning}." for warning in pipeline.camera.warnings.latest())
    if pipeline.place.fault:
        yield f"Map: {pipeline.place.fault}."
    yield from _missing(pipeline, log)


def _missing(pipeline: Pipeline, log: SearchLog) -> Iterator[str]:
    """What the input lacked, what that cost, and what to try."""
    if not log.calibrated:
        yield "Loops correct the route only with a calibration. Give one with --camera FILE, or record CameraInfo."
    if all(pose.T_odom_body is None for pose in pipeline.keyframes):
        loss = "" if log.metric else ", and loops have no scale"
        yield (
            f"There was no odometry, so look-alikes are harder to tell apart{loss}. "
            "Give it with --odometry FILE or --odometry-topic; loop-closure doctor lists what a bag offers."
        )
    if pipeline.graph is None:
        yield "The pose graph was off, so the route is not corrected. Set graph.enabled:=true."
    if not log.calibrated:
        return
    if log.metric and pipeline.loops and not any(loop.kind is Kind.METRIC for loop in pipeline.loops):
        yield "No loop has a full pose. One camera needs parallax to measure scale; depth or stereo does not."
    unverified = sum(step is StepKind.UNVERIFIED for step in log.steps.values())
    if unverified > len(log.steps) / 2:
        yield (
            f"The images could not check {unverified:,} of {counted(len(log.steps), 'step')}. "
            "If the view changes too much between keyframes, raise keyframes.max_rate."
        )
