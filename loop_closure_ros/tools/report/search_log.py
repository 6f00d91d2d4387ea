"""What a run saw and tried at each keyframe, kept small."""

from loop_closure_ros.consistency.gate import has_position
from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.geometry.similarity import rigid
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.records.edges import StepKind
from loop_closure_ros.records.keyframes import KeyframeId, Unit, ViewId
from loop_closure_ros.records.loops import LoopCandidates, LoopConstraint, Prior, Verdict
from loop_closure_ros.tools.report.pictures import Album, drawn_inliers
from loop_closure_ros.tools.report.similarity import SimilarityMatrix
from loop_closure_ros.tools.report.subject import Attempt, ImagePair, ShownLoop

PASSED = "passed"
UNTESTED = "untested"


class SearchLog:
    def __init__(self) -> None:
        self.attempts: list[Attempt] = []
        self.steps: dict[KeyframeId, StepKind] = {}
        self.calibrated = False  # Whether any keyframe was.
        self.metric = False  # Likewise.
        self.album = Album()
        self.similarity = SimilarityMatrix()
        self._matches: dict[tuple[ViewId, ViewId], tuple[ImagePair, Pose | None]] = {}  # With the prior's pose.

    def close(self) -> None:
        self.album.close()

    def add(self, prepared: Prepared, candidates: LoopCandidates, verdict: Verdict) -> None:
        """Log one keyframe. This is an observer for the pipeline."""
        for images in prepared.keyframe.views:
            self.album.add(images.pose.view_id, images.image)
            self.calibrated |= images.camera is not None
        self.metric |= any(view.unit is not Unit.ARBITRARY for view in prepared.views)
        if prepared.tracked is not None and prepared.tracked.kind is not None:
            self.steps[verdict.query] = prepared.tracked.kind
        if prepared.similarity is not None:
            self.similarity.add_row(prepared.similarity)
        self._add_results(prepared, candidates, verdict)
        self._add_untested(candidates, verdict)

    def shown(self, loop: LoopConstraint, retraction: str | None) -> ShownLoop:
        pair, T_predicted = self._matches[_ends(loop)]
        return ShownLoop(loop, pair, retraction, T_predicted)

    def _add_results(self, prepared: Prepared, candidates: LoopCandidates, verdict: Verdict) -> None:
        """A match that the consistency tests refused is among both the matches and the rejections."""
        queries = {view.pose.view_id: view for view in prepared.views}
        proposed = {candidate.view.pose.view_id: candidate for candidate in candidates.candidates}
        matches = {_ends(match.constraint): match for match in verdict.matches}
        rejections = {
            (ViewId(verdict.query, each.views[0]), ViewId(each.match, each.views[1])): each
            for each in verdict.rejections
        }
        for ends, result in (rejections | matches).items():
            pair = ImagePair(*ends)
            candidate = proposed[pair.match]
            if result.pixels is not None:
                pair = pair._replace(inliers=drawn_inliers(result.pixels, candidate.view, queries[pair.query]))
            if ends in matches:
                self._matches[ends] = pair, _predicted(matches[ends].prior)
            if ends in rejections:
                self.attempts.append(
                    Attempt(pair, candidate.similarity, rejections[ends].reason, rejections[ends].test)
                )
            else:
                self.attempts.append(Attempt(pair, candidate.similarity, PASSED))

    def _add_untested(self, candidates: LoopCandidates, verdict: Verdict) -> None:
        """Each stored keyframe counts once, however many pairs of a rig's views were proposed."""
        counted = {match.edge.source for match in verdict.matches} | {each.match for each in verdict.rejections}
        for candidate in candidates.candidates:
            stored = candidate.view.pose
            if stored.id not in counted:
                counted.add(stored.id)
                pair = ImagePair(candidates.query_of(candidate).pose.view_id, stored.view_id)
                self.attempts.append(Attempt(pair, candidate.similarity, UNTESTED))


def _predicted(prior: Prior | None) -> Pose | None:
    return rigid(prior.S_match_query) if prior is not None and has_position(prior) else None


def _ends(loop: LoopConstraint) -> tuple[ViewId, ViewId]:
    return loop.query.view_id, loop.match.view_id
