"""From a back end's similarities, and the pose that the graph predicts, to the few keyframes worth verifying."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loop_closure_ros.consistency.network import Ways
from loop_closure_ros.geometry.poses import Array, Pose
from loop_closure_ros.places.index import PlaceIndex
from loop_closure_ros.places.view_pairs import view_distances
from loop_closure_ros.records.edges import Edge
from loop_closure_ros.records.keyframes import KeyframeId, KeyframePose, SessionId

SAME_PLACE = 3  # Keyframes each way.
OTHER_PASS = 30  # Keyframes.
RUNNER_UP_SHARE = 0.4  # Of the best similarity; less is not worth verifying.
LIKELY_ENOUGH = 0.1
FOLLOWING_SPREAD = 2.0  # Keyframes.
MAX_VIEW_DISTANCE = 0.6  # Radians between the optical axes, plus the baseline over the scene's range.


class Nearest(NamedTuple):
    slot: int
    view_distance: float


class Retrieval:
    """Knows keyframes by slot: their order of insertion, as in the back end."""

    def __init__(self, index: PlaceIndex) -> None:
        self.index = index
        self._slots: dict[KeyframeId, int] = {}
        self._sessions: defaultdict[SessionId, list[int]] = defaultdict(list)  # The slots of each, by keyframe number.
        self._numbers: defaultdict[SessionId, list[int]] = defaultdict(list)
        for keyframe in index.keyframes:
            self._note(keyframe)

    def add(self, keyframe: KeyframeId) -> None:
        """Make a stored keyframe searchable."""
        self.index.add(keyframe)
        self._note(keyframe)

    def slot(self, keyframe: KeyframeId) -> int:
        return self._slots[keyframe]

    def same_place(self, keyframe: KeyframeId) -> list[int]:
        """The slots of a keyframe and of its neighbours along the session."""
        rank = self._rank(keyframe)
        return self._sessions[keyframe.session_id][max(0, rank - SAME_PLACE) : rank + SAME_PLACE + 1]

    def searchable(self, query: KeyframeId, first_recent: int) -> Array:
        """Every slot but those of the query's session from this number on."""
        mask = np.ones(len(self._slots), bool)
        mask[self._sessions[query.session_id][self._rank(query._replace(number=first_recent)) :]] = False
        return mask

    def most_similar(
        self, query: KeyframeId, similarity: Array, searchable: Array, last: Edge | None, count: int
    ) -> list[int]:
        """The likeliest continuations of the `last` match, and the most similar other places."""
        peaks = self._peaks(similarity, count)
        expected = self.expected(query, searchable, last)
        if not expected:
            return peaks
        floor = np.mean(similarity[list(expected)]) + 1e-12
        ahead = sorted(expected, key=lambda slot: -expected[slot] * (similarity[slot] + floor))
        elsewhere = [slot for slot in peaks if slot not in expected]
        first = peaks[0] if peaks and expected.get(peaks[0], 0) > LIKELY_ENOUGH else ahead[0]
        return list(dict.fromkeys([first, *peaks[:1], *elsewhere[:1], *ahead]))[:count]

    def expected(self, query: KeyframeId, searchable: Array, last: Edge | None) -> dict[int, float]:
        """The slots along the old session to which the last match leads, each with how likely it is."""
        if last is None or last.source not in self._slots:
            return {}
        slots = self._sessions[last.source.session_id]
        steps = query.number - last.target.number
        heads_back = last.S_source_target[:3, :3].trace() < 0  # Turned by more than 120 degrees.
        centre = self._rank(last.source) + (-steps if heads_back else steps)
        spread = FOLLOWING_SPREAD * max(steps, 1) ** 0.5
        ranks = range(max(0, int(centre - 3 * spread)), min(len(slots), int(centre + 3 * spread)))
        return {
            slots[rank]: np.exp(-(((rank - centre) / spread) ** 2) / 2) for rank in ranks if searchable[slots[rank]]
        }

    def nearest(
        self, queries: Sequence[KeyframePose], ways: Ways, scene_range: float, turn_cost: float, searchable: Array
    ) -> list[Nearest]:
        """The keyframe whose view is most like the predicted one, and the best of an earlier pass.

        They need no similarity, and so help in poor light.
        """

        def least_distances(S_query_matches: Array, mounts: Sequence[Pose]) -> Array:
            pairs = ((query.T_body_camera, mount) for query in queries for mount in mounts)
            return np.minimum.reduce([view_distances(S_query_matches, *pair, scene_range, turn_cost) for pair in pairs])

        one_camera = len(queries) == 1 and not self.index.has_rigs
        mounts = [queries[0].T_body_camera] if one_camera else list(self.index.mounts.values())
        distances = least_distances(ways.S_start_keyframes, mounts) if mounts else np.zeros(0)
        near = np.flatnonzero(distances < MAX_VIEW_DISTANCE)
        found: list[Nearest] = []
        for rank in near[distances[near].argsort()]:
            slot = self._slots.get(ways.keyframe(rank))
            if slot is None or not searchable[slot] or (found and slot >= found[0].slot - OTHER_PASS):
                continue
            distance = distances[rank]
            if not one_camera:  # A keyframe need not have a view from every mount.
                own_mounts = [pose.T_body_camera for pose in self.index.view_poses(slot)]
                (distance,) = least_distances(ways.S_start_keyframes[rank : rank + 1], own_mounts)
            if distance < MAX_VIEW_DISTANCE:
                found.append(Nearest(slot, float(distance)))
            if len(found) == 2:
                break
        return found

    def _peaks(self, similarity: Array, count: int) -> list[int]:
        peaks: list[int] = []
        left = similarity.copy()
        while len(peaks) < count and left.size:
            best = int(left.argmax())
            if left[best] <= (RUNNER_UP_SHARE * similarity[peaks[0]] if peaks else 0):
                break
            peaks.append(best)
            left[self.same_place(self.index.keyframes[best])] = 0
        return peaks

    def _note(self, keyframe: KeyframeId) -> None:
        rank = self._rank(keyframe)
        self._sessions[keyframe.session_id].insert(rank, len(self._slots))
        self._numbers[keyframe.session_id].insert(rank, keyframe.number)
        self._slots[keyframe] = len(self._slots)

    def _rank(self, keyframe: KeyframeId) -> int:
        return bisect_left(self._numbers[keyframe.session_id], keyframe.number)
