"""Which keyframes are verified: those that look alike, and those near the pose that the graph predicts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.geometry.sphere import turn_cost
from loop_closure_ros.places.index import Search
from loop_closure_ros.places.retrieval import MAX_VIEW_DISTANCE, RUNNER_UP_SHARE, Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.places.view_pairs import ViewPair, facing_alike
from loop_closure_ros.records.keyframes import KeyframeId, View
from loop_closure_ros.records.loops import Candidate, Prior

NEAREST_KEYFRAMES = 2000  # Through the graph. Among these, one near the predicted pose is proposed.


class Proposal(NamedTuple):
    keyframe: KeyframeId
    pairs: list[ViewPair]
    similarity: float
    prior: Prior | None
    continues: bool  # It lies where a run of loops leads.
    predicted: bool  # The graph puts it so near that it should match.


def proposals(
    views: Sequence[View], session: Session, retrieval: Retrieval, search: Search, searchable: Array, count: int
) -> list[Proposal]:
    """At most `count`, or twice that for a lost robot, in the order in which to try them. `searchable` is by slot."""
    pose = views[0].pose
    judge = session.judge
    keyframes = retrieval.index.keyframes
    similarity = search.similarity
    leading = judge.leading_match(pose.id)
    last_match = None if leading is None else leading.edge
    slots = retrieval.most_similar(pose.id, similarity, searchable, last_match, count)

    anywhere = []
    if session.monitor.is_adrift:
        anywhere = retrieval.most_similar(pose.id, similarity, searchable, None, count)

    judge.network.add_keyframe(pose.id)
    ways = judge.network.ways(pose.id, [keyframes[slot] for slot in slots + anywhere], NEAREST_KEYFRAMES)
    rich = [view.pose for view in views if view.is_rich]
    queries = [view.pose for view in views]
    closest = None
    nearest = []
    if pose.T_odom_body is not None or any(view.camera is not None for view in views):
        cost = max(turn_cost(view.camera) for view in views)
        nearest = retrieval.nearest(rich or queries, ways, session.tracker.scene_range, cost, searchable)
        if nearest and nearest[0].view_distance < MAX_VIEW_DISTANCE / 2:
            closest = nearest[0].slot
        both = [*slots[: count // 2], *(each.slot for each in nearest), *slots]
        slots = list(dict.fromkeys(both))[:count]
        # Verification stops at the first good match, and only the closest view shows that a keyframe is redundant.
        slots.sort(key=lambda slot: slot != closest)
    slots = list(dict.fromkeys(slots + anywhere))
    # A loop into another session also ties this one to the map, so it is worth more than one within it.
    slots.sort(key=lambda slot: keyframes[slot].session_id == session.id)

    def view_pairs(slot: int, prior: Prior | None) -> list[ViewPair]:
        """How the bodies are turned is told by whatever proposed the keyframe."""
        stored = retrieval.index.view_poses(slot)
        if len(queries) == len(stored) == 1:
            return [ViewPair(queries[0], stored[0])]
        if prior is not None and any(each.slot == slot for each in nearest):
            return facing_alike(queries, stored, prior.S_match_query)
        if last_match is not None and similarity[slot] <= RUNNER_UP_SHARE * similarity.max():
            return facing_alike(queries, stored, last_match.S_source_target)
        return facing_alike(queries, stored, retrieval.index.most_alike(search, slot).T_match_query)

    expected = {}
    if leading is not None and judge.is_following(leading):
        expected = retrieval.expected(pose.id, searchable, last_match)
    found = []
    for slot in slots:
        prior = ways.prior(keyframes[slot])
        if prior is not None and judge.runs.on_trial:
            prior = replace(prior, on_trial=True)
        predicted = slot == closest and bool(rich)
        pairs = view_pairs(slot, prior)
        found.append(Proposal(keyframes[slot], pairs, float(similarity[slot]), prior, slot in expected, predicted))
    return found


def candidates_of(
    found: Sequence[Proposal], view_of: Callable[[KeyframeId, int], View | None]
) -> tuple[Candidate, ...]:
    """One for each pair of views. `view_of` gives None for a damaged one."""
    candidates = []
    for each in found:
        for pair in each.pairs:
            view = view_of(*pair.match.view_id)
            if view is not None:
                candidates.append(Candidate(view, each.similarity, each.prior, each.continues, pair.query.view))
    return tuple(candidates)
