"""A second search for one keyframe, with the fallback features."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.maps.keeper import MapKeeper
from loop_closure_ros.maps.other_features import OTHER_SCENE, OtherFeatures
from loop_closure_ros.maps.views import sound_view
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.cascade.fallback_index import FallbackIndex
from loop_closure_ros.places.cascade.need import is_lost, may_overlap, needs_fallback, overlapping
from loop_closure_ros.places.proposal import Proposal, candidates_of, proposals
from loop_closure_ros.places.retrieval import Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.records.keyframes import Keyframe, KeyframeId, View
from loop_closure_ros.records.loops import LoopCandidates, Verdict

EXTRACTED_AHEAD = 4  # For each keyframe of a lost robot: the stored keyframes that are given features,
READ_AHEAD = 256  # and those that are indexed if they have them already.
FURTHER_CANDIDATES = 2  # Along a run of loops, which may have lost step where the usual features failed.


class Cascade:
    """Nothing is extracted, read or indexed until a keyframe needs it."""

    def __init__(self, config: Config, extractor: Extractor, keeper: MapKeeper, retrieval: Retrieval) -> None:
        self._extractor = extractor
        self._count = config.search.candidates
        self._map = keeper.file
        self._retrieval = retrieval
        self._stored = OtherFeatures(keeper.file, extractor, lambda: keeper.is_mapping)
        self._index = FallbackIndex(retrieval.index, config)

    def configure(self, config: Config) -> None:
        self._extractor.configure(config.with_fallback or config)
        self._count = config.search.candidates

    def propose(
        self, keyframe: Keyframe, first: LoopCandidates, verdict: Verdict, session: Session, searchable: Array
    ) -> LoopCandidates | None:
        """None unless other features could change the verdict on the `first` candidates."""
        if not searchable.any() or not needs_fallback(first, verdict, session):
            return None
        queries = self.queries(keyframe, [first.query, *first.others])
        if not any(len(query.features) for query in queries):
            return None
        searchable = np.pad(searchable, (0, len(self._retrieval.index.keyframes) - len(searchable)))
        self._describe(map(self._retrieval.slot, overlapping(first, session.tracker.scene_range)))
        is_following = any(each.continues for each in first.candidates)
        if is_lost(first) and not is_following:
            self.catch_up(searchable)

        count = self._count + FURTHER_CANDIDATES * is_following
        found = self._proposals(queries, session, searchable, count)
        around_best = self._retrieval.same_place(found[0].keyframe) if found else []
        if self._describe(slot for slot in around_best if searchable[slot]):  # One of them may be better still.
            found = self._proposals(queries, session, searchable, count)
        self._describe(self._retrieval.slot(each.keyframe) for each in found)
        return replace(first, query=queries[0], others=tuple(queries[1:]), candidates=candidates_of(found, self.view))

    def queries(self, keyframe: Keyframe, views: Sequence[View]) -> list[View]:
        """A keyframe's views with the fallback features. A session's first may still have fixed ones among them."""
        keep = keyframe.pose.id.number >= OTHER_SCENE
        return [self._stored.extracted(view, images, keep) for view, images in zip(views, keyframe.views, strict=True)]

    def view(self, keyframe: KeyframeId, number: int) -> View | None:
        """A stored view with the fallback features, or None if it is damaged."""
        view = sound_view(self._map, keyframe, number)
        return view and self._map.unless_damaged(lambda _: self._stored.converted(view), keyframe)

    def catch_up(self, searchable: Array) -> None:
        """Index more of the map, at a bounded cost."""
        missing = self._index.missing(searchable, READ_AHEAD)
        lacking = [slot for slot in missing if not self._stored.has(self._retrieval.index.view_poses(slot)[0].view_id)]
        self._describe(slot for slot in missing if slot not in lacking[EXTRACTED_AHEAD:])

    def _proposals(self, queries: Sequence[View], session: Session, searchable: Array, count: int) -> list[Proposal]:
        found = proposals(queries, session, self._retrieval, self._index.search(queries, searchable), searchable, count)
        by_camera = {query.pose.view: query for query in queries}

        def is_possible(proposal: Proposal) -> bool:
            query, match = proposal.pairs[0]
            return may_overlap(by_camera[query.view], match, proposal.prior, session.tracker.scene_range)

        return list(filter(is_possible, found))

    def _describe(self, slots: Iterable[int]) -> bool:
        """Index those that are not yet, and say whether there were any."""
        new = [slot for slot in dict.fromkeys(slots) if slot not in self._index]
        for slot in new:
            self._index.add(slot, [self.view(*pose.view_id) for pose in self._retrieval.index.view_poses(slot)])
        return bool(new)
