"""A second search for one keyframe, with the fallback features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.localisation.relocalisation import Placement, relocalise
from loop_closure_ros.maps.other_features import OTHER_SCENE, OtherFeatures
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.backends.pooled import pooled
from loop_closure_ros.places.cascade.fallback_index import FallbackIndex
from loop_closure_ros.places.cascade.need import is_lost, may_overlap, needs_fallback, overlapping
from loop_closure_ros.places.proposal import Proposal, candidates_of, proposals
from loop_closure_ros.places.retrieval import Retrieval
from loop_closure_ros.places.session import Session
from loop_closure_ros.records.keyframes import Keyframe, View
from loop_closure_ros.records.localisation import Localisation, Region
from loop_closure_ros.records.loops import LoopCandidates, Verdict

EXTRACTED_WHILE_LOST = 4  # Stored keyframes that are given the features for each new one,
EXTRACTED_ON_REQUEST = 32  # and for a request to relocalise.
FURTHER_CANDIDATES = 2  # Along a run of loops, which may have lost step where the usual features failed.


class Cascade:
    """Nothing is extracted, read or indexed until a keyframe needs it."""

    def __init__(self, config: Config, stored: OtherFeatures, retrieval: Retrieval) -> None:
        self._config = config
        self._retrieval = retrieval
        self._stored = stored
        self._index = FallbackIndex(retrieval.index, self._stored, config)

    def configure(self, config: Config) -> None:
        self._stored.extractor.configure(config.with_fallback or config)
        self._config = config

    def propose(
        self, keyframe: Keyframe, first: LoopCandidates, verdict: Verdict, session: Session, searchable: Array
    ) -> LoopCandidates | None:
        """None unless other features could change the verdict on the `first` candidates."""
        if not searchable.any() or not needs_fallback(first, verdict, session):
            return None
        queries = self._queries(keyframe, [first.query, *first.others])
        if not any(len(query.features) for query in queries):
            return None
        searchable = np.pad(searchable, (0, len(self._retrieval.index.keyframes) - len(searchable)))
        self._index.fill(map(self._retrieval.slot, overlapping(first, session.tracker.scene_range)))
        is_following = any(each.continues for each in first.candidates)
        if is_lost(first) and not is_following:
            self._index.catch_up(searchable, EXTRACTED_WHILE_LOST)

        count = self._config.search.candidates + FURTHER_CANDIDATES * is_following
        found = self._proposals(queries, session, searchable, count)
        if found and (is_following or is_lost(first)):  # A neighbour of the best may be better still.
            around = self._retrieval.same_place(found[0].keyframe)
            if self._index.fill(slot for slot in around if searchable[slot]):
                found = self._proposals(queries, session, searchable, count)
        self._index.fill(self._retrieval.slot(each.keyframe) for each in found)
        return replace(
            first, query=queries[0], others=tuple(queries[1:]), candidates=candidates_of(found, self._index.view)
        )

    def _queries(self, keyframe: Keyframe, views: Sequence[View]) -> list[View]:
        """A keyframe's views with the fallback features. A session's first may still have fixed ones among them."""
        remember = keyframe.pose.id.number >= OTHER_SCENE
        return [
            self._stored.extracted(view, images, remember) for view, images in zip(views, keyframe.views, strict=True)
        ]

    def relocalise(
        self, keyframe: Keyframe, views: Sequence[View], placement: Placement, near: Region | None
    ) -> Localisation | None:
        """Each request indexes more of a map that lacks the features, so a later one may find what this does not."""
        everywhere = np.ones(len(self._index.keyframes), bool)
        if not everywhere.any():
            return None
        queries = self._queries(keyframe, views)
        self._index.catch_up(everywhere, EXTRACTED_ON_REQUEST)
        best = self._index.keyframes[self._index.search(queries, everywhere).similarity.argmax()]
        self._index.fill(self._retrieval.same_place(best))
        descriptions = [pooled(query.features, query.size) for query in queries]
        return relocalise(queries, descriptions, self._index, placement, self._config.verification, near)

    def _proposals(self, queries: Sequence[View], session: Session, searchable: Array, count: int) -> list[Proposal]:
        found = proposals(queries, session, self._retrieval, self._index.search(queries, searchable), searchable, count)
        by_camera = {query.pose.view: query for query in queries}

        def is_possible(proposal: Proposal) -> bool:
            query, match = proposal.pairs[0]
            return may_overlap(by_camera[query.view], match, proposal.prior, session.tracker.scene_range)

        return list(filter(is_possible, found))
