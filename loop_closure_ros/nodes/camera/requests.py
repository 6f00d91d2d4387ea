"""The service `relocalize`. Each call travels to the place node with the next keyframe."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from loop_closure_ros import msg
from loop_closure_ros.nodes.common.channels import RELOCALIZATIONS
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.srv import Relocalize

ANSWER_SECONDS = 15.0


@dataclass
class _Call:
    answer: Future
    deadline: float
    keyframe: msg.KeyframeId | None = None


class Requests:
    def __init__(self, node: StageNode, start_lost: Callable[[], None]) -> None:
        self._node = node
        self._start_lost = start_lost
        self._calls: list[_Call] = []
        RELOCALIZATIONS.subscribe(node, self._on_answer, node.config.link.station)
        # In a group of its own, so that images go on while it waits.
        node.create_service(Relocalize, "relocalize", self._relocalize, callback_group=ReentrantCallbackGroup())

    def attach(self, keyframe: msg.Keyframe) -> None:
        for call in self._calls:
            if call.keyframe is None:
                call.keyframe = keyframe.pose.id
                keyframe.relocalize = True

    def expire(self) -> None:
        for call in [call for call in self._calls if time.monotonic() > call.deadline]:
            cause = "no usable image came" if call.keyframe is None else "the place node did not answer"
            self._finish(call, msg.Relocalization(message=f"not found: {cause} within {ANSWER_SECONDS:g} s"))

    async def _relocalize(self, _: Relocalize.Request, response: Relocalize.Response) -> Relocalize.Response:
        call = _Call(Future(executor=self._node.executor), time.monotonic() + ANSWER_SECONDS)
        self._calls.append(call)
        self._start_lost()
        answer = await call.answer
        response.found = answer.found
        response.message = answer.message
        response.pose = answer.pose
        return response

    def _on_answer(self, answer: msg.Relocalization) -> None:
        for call in [call for call in self._calls if call.keyframe == answer.query]:
            self._finish(call, answer)

    def _finish(self, call: _Call, answer: msg.Relocalization) -> None:
        self._calls.remove(call)
        call.answer.set_result(answer)
