"""The verification node: candidates in, verdicts out."""

import time

from loop_closure_ros import msg
from loop_closure_ros.nodes.common.channels import CANDIDATES, VERDICTS
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.loops import candidates_from_msg, verdict_to_msg
from loop_closure_ros.nodes.verification.warm_up import warm_up
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.verification.stage import VerificationStage


class VerificationNode(StageNode):
    def __init__(self) -> None:
        super().__init__("verification_node")
        self._verdicts = VERDICTS.publisher(self)
        self.stage = VerificationStage(self.config.verification)
        if self.config.with_fallback:
            warm_up(binary_descriptors=False)
        warm_up(self.config.features.type == "orb")  # The place node starts once it sees the subscription.
        CANDIDATES.subscribe(self, self._verify)

    def configure(self, config: Config) -> None:
        self.stage.limits = config.verification

    def _verify(self, proposed: msg.LoopCandidates) -> None:
        started = time.monotonic()
        verdict = msg.Verdict(query=proposed.query.pose.id)
        try:
            verdict = verdict_to_msg(self.stage.verify(candidates_from_msg(proposed)))
        finally:  # The place node waits for an answer.
            self._verdicts.publish(verdict)
        self.diagnostics.took(started)
