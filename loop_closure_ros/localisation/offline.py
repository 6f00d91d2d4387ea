"""Feeds the localiser from the stages of one process, as the nodes do by messages."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.localisation.corrections import correction_of
from loop_closure_ros.localisation.guesses import start_pose
from loop_closure_ros.localisation.localiser import Localiser
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.records.inputs import Odometry
from loop_closure_ros.records.keyframes import KeyframePose
from loop_closure_ros.records.localisation import Latest, Region, Retry, Status

if TYPE_CHECKING:
    from loop_closure_ros.graph.stage import PoseGraphStage
    from loop_closure_ros.intake.stage import CameraStage
    from loop_closure_ros.places.stage import PlaceStage


class OfflineLocaliser:
    """A recording does not begin where the last one ended, so no last pose is stored or used."""

    def __init__(
        self, config: Config, camera: "CameraStage", place: "PlaceStage", graph: "PoseGraphStage | None"
    ) -> None:
        self._robot = config.robot
        self._camera = camera
        self._place = place
        self._graph = graph
        self._localiser = Localiser(config.odometry)
        self._localiser.read_only = place.map.read_only
        self._progress = threading.Condition()
        self._corrected = 0  # Keyframes.
        self._is_behind = False
        start = start_pose(config.localization.start_pose)
        if not len(place.map):
            self._localiser.start_map()
        elif start is not None:
            self._localiser.guess(start)

    def status(self) -> Status:
        if self._graph is None:
            raise ParameterError("the robot has a pose and a status only with graph.enabled")
        self._update()
        self._correct(with_covariance=True)
        return self._localiser.status()

    def guess(self, region: Region) -> None:
        self._update()
        self._localiser.guess(region)
        self._camera.force_keyframe()

    def follow(self, keyframe: KeyframePose) -> None:
        """Before the keyframe is tracked."""
        self._update()
        if self._is_behind:
            odometry = None if keyframe.T_odom_body is None else Odometry(keyframe.stamp, keyframe.T_odom_body)
            session = keyframe.id.session_id
            self._localiser.update(Latest(keyframe.stamp, odometry, session, session))
        hint = self._localiser.take_hint(keyframe)
        if hint is not None:
            self._place.expect(self._robot, hint)

    def correct(self) -> None:
        """Once the keyframe is in the graph."""
        self._correct(with_covariance=False)
        with self._progress:
            self._corrected += 1
            self._progress.notify()

    def retry(self) -> Retry:
        """A camera stage that runs ahead waits here, so that the keyframes do not depend on the threads' timing."""
        with self._progress:
            self._progress.wait_for(lambda: not self._is_behind or self._corrected == self._camera.counts["keyframes"])
        return self._localiser.retry

    @contextmanager
    def behind_the_camera(self) -> Iterator[None]:
        """While another thread runs the camera stage, the present is the keyframe in hand."""
        self._corrected = self._camera.counts["keyframes"]
        self._is_behind = True
        try:
            yield
        finally:
            with self._progress:
                self._is_behind = False
                self._progress.notify()

    def _update(self) -> None:
        if not self._is_behind:
            self._localiser.update(self._camera.latest())

    def _correct(self, with_covariance: bool) -> None:
        assessment = self._place.assessment(self._robot)
        if self._graph is not None and assessment is not None:
            self._localiser.correct(correction_of(self._graph, assessment, with_covariance))
