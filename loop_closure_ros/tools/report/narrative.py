"""What happened, in sentences for the top of the page."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.tools.report.subject import Subject
from loop_closure_ros.tools.report.wording import wording_of

MOST_NAMED = 5


class Note(NamedTuple):
    text: str
    warning: bool = False
    keyframe: KeyframeId | None = None  # Where to look.


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def session_name(session: SessionId) -> str:
    robot, number = session
    return f"session {number} of {robot}" if robot else f"session {number}"


def events(subject: Subject) -> list[Note]:
    """What runs and maps have in common."""
    return [*_loops(subject), *_movement(subject), *_retractions(subject), *_joins(subject), *_steps(subject)]


def why_no_loop(subject: Subject) -> Note:
    """Go by the candidates that came closest."""
    if not subject.attempts:
        return Note(
            "No loop: no keyframe had a candidate. The newest search.skip_recent keyframes and those still in view "
            "are never searched, so the route must leave a place and come back to it.",
            warning=True,
        )
    closest = [attempt for attempt in subject.attempts if attempt.pair.inliers is not None] or subject.attempts
    outcome = Counter(attempt.outcome for attempt in closest).most_common(1)[0][0]
    alike = [attempt for attempt in subject.attempts if attempt.outcome == outcome]
    wording = wording_of(outcome)
    text = (
        f"No loop. Of {counted(len(subject.attempts), 'candidate')}, the {len(alike):,} that came closest ended as "
        f"“{wording.name}”. {wording.meaning} If the route does revisit a place: {wording.advice}"
    )
    return Note(text, warning=True, keyframe=max(alike, key=lambda attempt: attempt.similarity).pair.query.keyframe)


def _loops(subject: Subject) -> Iterator[Note]:
    standing = [loop.constraint for loop in subject.loops if loop.retraction is None]
    if not standing:
        return
    kinds = Counter(loop.kind for loop in standing)
    names = {Kind.METRIC: "with a full pose", Kind.DIRECTION: "with a pose but no scale", Kind.PLACE: "without a pose"}
    shares = ", ".join(f"{kinds[kind]:,} {name}" for kind, name in names.items() if kinds[kind])
    if len(kinds) == 1:
        shares = names[standing[0].kind]
    text = f"{counted(len(standing), 'loop')} {'stands' if len(standing) == 1 else 'stand'}, {shares}."
    joins = sum(loop.query.id.session_id != loop.match.id.session_id for loop in standing)
    if joins:
        text += f" Between sessions: {joins:,}."
    if not subject.worst_fitting:
        yield Note(text)
        return
    worst = subject.worst_fitting[0].constraint
    text += f" The largest residual is {_length(subject.residuals[worst.id].length or 0, subject)}."
    yield Note(text, keyframe=worst.query.id)


def _movement(subject: Subject) -> Iterator[Note]:
    corrected = subject.corrected
    moved = {
        keyframe: math.dist(before[:3, 3], corrected[keyframe][:3, 3])
        for keyframe, before in subject.uncorrected.items()
        if keyframe in corrected
    }
    if len(moved) < 2:
        return
    steps = (step for step in pairwise(sorted(moved)) if step[1] == step[0]._replace(number=step[0].number + 1))
    way = sum(math.dist(corrected[start][:3, 3], corrected[end][:3, 3]) for start, end in steps)
    furthest = max(moved, key=moved.__getitem__)
    yield Note(
        f"The corrected route is {_length(way, subject)} long. It lies up to {_length(moved[furthest], subject)} "
        f"from the odometry, and {_length(moved[next(reversed(moved))], subject)} at its end.",
        keyframe=furthest,
    )


def _retractions(subject: Subject) -> Iterator[Note]:
    retracted = [loop for loop in subject.loops if loop.retraction is not None]
    if retracted:
        reasons = Counter(loop.retraction for loop in retracted)
        named = [f"“{reason}” ({count:,})" for reason, count in reasons.most_common()]
        text = f"{counted(len(retracted), 'loop')} retracted: {_listed(named)}."
        yield Note(text, warning=True, keyframe=retracted[0].constraint.query.id)


def _joins(subject: Subject) -> Iterator[Note]:
    apart = [session for session in subject.sessions if subject.parts.get(session)]
    if apart and subject.corrected:
        text = (
            f"Not joined to the map's frame: {_listed(list(map(session_name, apart)))}. "
            "It takes one loop with a pose to a mapped place."
        )
        yield Note(text, warning=True, keyframe=subject.sessions[apart[0]][0].id)


def _steps(subject: Subject) -> Iterator[Note]:
    meanings = {
        StepKind.CORRECTED: "The odometry slipped on {}, and the images corrected it.",
        StepKind.BROKEN: "Tracking broke on {}: the robot was carried, or the odometry missed a motion.",
    }
    for kind, meaning in meanings.items():
        poses = [pose for pose in subject.keyframes if subject.steps.get(pose.id) is kind]
        if not poses:
            continue
        if len(subject.sessions) - len(subject.earlier) > 1:
            where = f"in {_listed(list(dict.fromkeys(session_name(pose.id.session_id) for pose in poses)))}"
        else:
            where = f"at {'frame' if len(poses) == 1 else 'frames'} {_listed(_stretches(poses))}"
        yield Note(meaning.format(f"{counted(len(poses), 'step')} ({where})"), warning=True, keyframe=poses[0].id)


def _stretches(poses: list[KeyframePose]) -> list[str]:
    """The frames of each run of consecutive keyframes."""
    names = []
    for _, run in groupby(enumerate(poses), lambda entry: entry[1].id.number - entry[0]):
        frames = [pose.frame for _, pose in run]
        names.append(f"{frames[0]} to {frames[-1]}" if len(frames) > 1 else str(frames[0]))
    return names


def _listed(names: list[str]) -> str:
    text = ", ".join(names[:MOST_NAMED])
    return text if len(names) <= MOST_NAMED else f"{text} and {len(names) - MOST_NAMED:,} more"


def _length(length: float, subject: Subject) -> str:
    return f"{length:,.{2 if length < 10 else 0}f} {subject.unit}"
