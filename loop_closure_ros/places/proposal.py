"""Which keyframes are verified: those that look alike, and those near the pose that the graph predicts."""

from dataclasses import replace
from typing import NamedTuple

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.retrieval import MAX_VIEW_DISTANCE, Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.records.keyframes import KeyframeId, View
from loop_closure_ros.records.loops import Prior

NEAREST_KEYFRAMES = 2000  # Through the graph. Among these, one near the predicted pose is proposed.


class Proposal(NamedTuple):
    keyframe: KeyframeId
    similarity: float
    prior: Prior | None
    continues: bool  # It lies where a run of loops leads.
    predicted: bool  # The graph puts it so near that it should match.


def proposals(
    query: View, session: Session, retrieval: Retrieval, similarity: Array, searchable: Array, count: int
) -> list[Proposal]:
    """At most `count`, in the order in which to try them. `similarity` and `searchable` are by slot."""
    pose = query.pose
    judge = session.judge
    keyframes = retrieval.index.keyframes
    leading = judge.leading_match(pose.id)
    last_match = None if leading is None else leading.edge
    slots = retrieval.most_similar(pose.id, similarity, searchable, last_match, count)

    judge.network.add_keyframe(pose.id)
    ways = judge.network.ways(pose.id, [keyframes[slot] for slot in slots], NEAREST_KEYFRAMES)
    closest = None
    if pose.T_odom_body is not None or query.camera is not None:
        nearest = retrieval.nearest(pose, ways, session.tracker.scene_range, searchable)
        if nearest and nearest[0].view_distance < MAX_VIEW_DISTANCE / 2:
            closest = nearest[0].slot
        both = [*slots[: count // 2], *(each.slot for each in nearest), *slots]
        slots = list(dict.fromkeys(both))[:count]
        # Verification stops at the first good match, and only the closest view shows that a keyframe is redundant.
        slots.sort(key=lambda slot: slot != closest)
    # A loop into another session also ties this one to the map, so it is worth more than one within it.
    slots.sort(key=lambda slot: keyframes[slot].session_id == session.id)

    expected = {}
    if leading is not None and judge.is_following(leading):
        expected = retrieval.expected(pose.id, searchable, last_match)
    found = []
    for slot in slots:
        prior = ways.prior(keyframes[slot])
        if prior is not None and judge.runs.on_trial:
            prior = replace(prior, on_trial=True)
        predicted = slot == closest and query.is_rich
        found.append(Proposal(keyframes[slot], float(similarity[slot]), prior, slot in expected, predicted))
    return found
