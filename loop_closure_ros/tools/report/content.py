"""A subject as the JSON that the page's scripts read. Rows refer to a keyframe by its position among the keyframes."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.map_tools.summary import dates_of
from loop_closure_ros.recordings.files.trajectories import seconds_text
from loop_closure_ros.records.keyframes import KeyframeId, ViewId
from loop_closure_ros.tools.report.narrative import Note, session_name
from loop_closure_ros.tools.report.pictures import Thumbnail, featured_pairs
from loop_closure_ros.tools.report.subject import Attempt, ImagePair, Offset, ShownLoop, Subject
from loop_closure_ros.tools.report.wording import OUTCOMES, STEPS, wording_of

# By the axis that is left out: the axes drawn to the right and upwards. An optical frame shows x and z.
DRAWN_AXES = ([1, 2], [0, 2], [0, 1])

Row = dict[str, Any]
Index = Mapping[KeyframeId, int]


def content(subject: Subject, notes: Sequence[Note], pictures: Mapping[ViewId, Thumbnail]) -> dict[str, Any]:
    index = {pose.id: k for k, pose in enumerate(pose for poses in subject.sessions.values() for pose in poses)}
    axes = _drawn_axes((subject.corrected or subject.uncorrected).values())
    occurring = {attempt.outcome: None for attempt in subject.attempts}
    outcomes = [outcome for outcome in OUTCOMES | occurring if outcome in occurring]
    return {
        "title": subject.title,
        "unit": subject.unit,
        "rig": any(view.view for view in pictures),
        "axes": ["xyz"[axis] for axis in axes],
        "notes": [note._asdict() | {"keyframe": note.keyframe and index[note.keyframe]} for note in notes],
        "steps": {kind.value: meaning for kind, meaning in STEPS.items()},
        "outcomes": [{"code": outcome, **wording_of(outcome)._asdict()} for outcome in outcomes],
        "sessions": _sessions(subject),
        "places": _places(subject, index, axes),
        "keyframes": _table(_keyframes(subject, axes)),
        "loops": _table(_loop(loop, subject, index) for loop in subject.loops),
        "candidates": _table(_candidate(attempt, outcomes, index) for attempt in subject.attempts),
        "pictures": {_view_key(view, index): [each.uri, each.aspect] for view, each in pictures.items()},
        "inliers": {
            f"{_view_key(pair.query, index)} {_view_key(pair.match, index)}": pair.inliers.tolist()
            for pair in featured_pairs(subject)
            if pair.inliers is not None
        },
    }


def _drawn_axes(poses: Collection[Pose]) -> list[int]:
    """The two axes over which the poses spread most."""
    spread = np.ptp([pose[:3, 3] for pose in poses], axis=0) if poses else np.zeros(3)
    return DRAWN_AXES[2 if spread[2] <= spread.max() / 4 else int(spread.argmin())]


def _sessions(subject: Subject) -> list[Row]:
    return [
        {
            "name": session_name(session),
            "robot": session[0],
            "number": session[1],
            "part": subject.parts.get(session),
            "earlier": session in subject.earlier,
            **dates_of(poses),
        }
        for session, poses in subject.sessions.items()
    ]


def _places(subject: Subject, index: Index, axes: list[int]) -> list[Row]:
    rows = []
    for place in subject.places:
        T_map_body = subject.corrected.get(place.keyframe)
        T_map_place = None if T_map_body is None else T_map_body @ place.T_body_place
        rows.append({"name": place.name, "keyframe": index[place.keyframe], "position": _point(T_map_place, axes)})
    return rows


def _keyframes(subject: Subject, axes: list[int]) -> Iterable[Row]:
    for session, poses in enumerate(subject.sessions.values()):
        for pose in poses:
            step = subject.steps.get(pose.id)
            yield {
                "session": session,
                "number": pose.id.number,
                "frame": pose.frame,
                "view": pose.view,
                "stamp": seconds_text(pose.stamp),
                "step": step and step.value,
                "before": _point(subject.uncorrected.get(pose.id), axes),
                "after": _point(subject.corrected.get(pose.id), axes),
            }


def _loop(loop: ShownLoop, subject: Subject, index: Index) -> Row:
    constraint = loop.constraint
    return _pair(loop.pair, index) | {
        "id": constraint.id,
        "kind": constraint.kind.value,
        "inliers": int(constraint.inliers),
        "score": _rounded(constraint.score),
        "correction": _offset(loop.offset_from(loop.T_predicted)),
        "residual": _offset(subject.residuals[constraint.id]),
        "retraction": loop.retraction,
    }


def _candidate(attempt: Attempt, outcomes: list[str], index: Index) -> Row:
    test = attempt.test
    return _pair(attempt.pair, index) | {
        "fitted": int(attempt.pair.inliers is not None),
        "similarity": _rounded(attempt.similarity),
        "outcome": outcomes.index(attempt.outcome),
        "test": test and [test.quantity, _rounded(test.measured), _rounded(test.limit)],
    }


def _pair(pair: ImagePair, index: Index) -> Row:
    return {
        "query": index[pair.query.keyframe],
        "match": index[pair.match.keyframe],
        "views": [pair.query.view, pair.match.view],
    }


def _view_key(view: ViewId, index: Index) -> str:
    return f"{index[view.keyframe]}.{view.view}"


def _table(rows: Iterable[Row]) -> dict[str, Any]:
    """The names of the columns stand once."""
    rows = list(rows)
    return {"columns": list(rows[0]) if rows else [], "rows": [list(row.values()) for row in rows]}


def _point(pose: Pose | None, axes: list[int]) -> list[float] | None:
    return None if pose is None else pose[axes, 3].round(3).tolist()


def _offset(offset: Offset) -> list[float | None]:
    return [_rounded(offset.length), _rounded(offset.radians and math.degrees(offset.radians))]


def _rounded(value: float | None) -> float | None:
    """To four digits, and without numerical dust. JSON has no number for what is not finite."""
    return float(f"{round(value, 6):.4g}") if value is not None and math.isfinite(value) else None
