"""The camera node: images, calibration and odometry in, keyframes out. It runs on the robot."""

import logging
import time
from dataclasses import replace

from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace
from std_srvs.srv import SetBool

from loop_closure_ros import msg
from loop_closure_ros.errors import ParameterError
from loop_closure_ros.intake.lookout import Lookout
from loop_closure_ros.intake.stage import CameraStage
from loop_closure_ros.nodes.camera.broadcast import Broadcast
from loop_closure_ros.nodes.camera.inputs import CameraInputs
from loop_closure_ros.nodes.camera.localising import Localising
from loop_closure_ros.nodes.camera.outbox import Outbox
from loop_closure_ros.nodes.camera.requests import Requests
from loop_closure_ros.nodes.camera.rivals import Rivals
from loop_closure_ros.nodes.common.channels import PROGRESS, TRIGGER
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import stamp_from_msg, stamp_to_msg
from loop_closure_ros.nodes.conversion.keyframes import keyframe_to_msg
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import Event, Frame, Transform

POLL_SECONDS = 0.25
SEARCH_SECONDS = 0.05  # Until the images are found.
SILENCE_SECONDS = 2.5

log = logging.getLogger(__name__)


class CameraNode(StageNode):
    RATED = ("frames", "keyframes", "dropped")

    def __init__(self) -> None:
        super().__init__("camera_node")
        try:
            validate_namespace(f"/{self.robot}")
        except InvalidNamespaceException as error:
            raise ParameterError(f"parameter robot must be a valid ROS namespace, not {self.robot!r}") from error
        self._localising = Localising(self)
        lookout = Lookout(lambda: self._localising.localiser.retry)
        self.stage = CameraStage(replace(self.config, robot=self.robot), time.time_ns() // 1000, lookout=lookout)
        self._paused = False
        self._progress = PROGRESS.publisher(self)
        self._inputs = CameraInputs(self, self.config, self.stage.warnings, self._take)
        self._outbox = Outbox(self, self.config.link.station, self._on_room)
        self._requests = Requests(self, self._start_lost)
        self._broadcast = Broadcast(self, self._localising)
        self._rivals = Rivals(self, self._broadcast.has_sent)
        TRIGGER.subscribe(self, lambda header: self._trigger(stamp_from_msg(header.stamp)))
        self.create_service(SetBool, "pause", self._pause)
        self.every(POLL_SECONDS, self._poll)
        self._search_timer = self.every(SEARCH_SECONDS, self._look_for_images)

    def configure(self, config: Config) -> None:
        self.stage.configure(replace(config, robot=self.robot))
        self._localising.localiser.parameters = config.odometry

    def state(self) -> dict[str, object]:
        return {"sensor": self._inputs.sensor, "paused": self._paused, "unacknowledged": len(self._outbox)}

    def warnings(self) -> list[str]:
        return list(filter(None, [*self.stage.warnings.current(), self._rivals.warning]))

    def _take(self, event: Event) -> None:
        if self._paused and isinstance(event, Frame):
            self.counts["paused frames"] += 1
        else:
            self.stage.add(event)
        if isinstance(event, Transform):
            self._rivals.note(event)
        self._send_keyframes()

    def _trigger(self, stamp: int) -> None:
        self.stage.trigger(stamp)
        self._send_keyframes()

    def _start_lost(self) -> None:
        """A robot that was carried off has unbroken odometry that lies, so its session ends."""
        self.stage.new_session()
        self.stage.force_keyframe()

    def _on_room(self, sent: float) -> None:
        self.diagnostics.took(sent)
        self._send_keyframes()

    def _send_keyframes(self) -> None:
        while self._outbox.has_room:
            keyframe = self.stage.pop()
            if keyframe is None:
                break
            message = keyframe_to_msg(keyframe, self.config.link.compress)
            self._requests.attach(message)
            if keyframe.pose.T_odom_body is not None:
                self._rivals.odom_frame = keyframe.pose.odom_frame
            self.keep_map_frame_above(keyframe.pose.odom_frame)
            self._localising.attach(keyframe.pose, message)
            self._outbox.send(message)
        self._publish_progress()

    def _publish_progress(self) -> None:
        """For a player that waits for this node."""
        if self._inputs.sensor and self._progress.get_subscription_count():
            self._progress.publish(
                msg.Progress(
                    image=stamp_to_msg(self._inputs.image_stamp),
                    odometry=stamp_to_msg(self._inputs.odometry_stamp),
                    has_room=self._outbox.has_room,
                    unacknowledged=len(self._outbox),
                )
            )

    def _look_for_images(self) -> None:
        self._inputs.poll()
        if self._inputs.sensor:
            self._search_timer.cancel()

    def _poll(self) -> None:
        self._inputs.poll()
        self._outbox.resend_overdue()
        self._requests.expire()
        self._rivals.poll()
        silent = time.monotonic() - self._inputs.last_image
        if silent > SILENCE_SECONDS and self._outbox.has_room:
            self.stage.finish()
            if not self._progress.get_subscription_count():  # A player pauses on purpose.
                log.warning("%s", self._inputs.explain_silence())
        self._send_keyframes()

    def _pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._paused = request.data
        response.success = True
        response.message = "paused: images are ignored" if request.data else "running"
        return response
