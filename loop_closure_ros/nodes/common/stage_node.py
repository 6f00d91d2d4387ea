"""What the four nodes have in common."""

import logging
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any, ClassVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.timer import Timer

from loop_closure_ros.intake.frame_conflicts import describe_renaming, map_frame_above
from loop_closure_ros.nodes.common.diagnostics import Diagnostics
from loop_closure_ros.nodes.common.resuming import with_open_map
from loop_closure_ros.nodes.common.tuning import Tuning
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import load_node_config
from loop_closure_ros.threads import limit_threads

REPORT_SECONDS = 1.0
PACKAGE_LOGGER = logging.getLogger("loop_closure_ros")


class StageNode(Node):
    """A node around one stage, with its parameters and diagnostics. A subclass sets `stage` in its constructor."""

    RATED: ClassVar[tuple[str, ...]] = ("keyframes",)  # The counts that /diagnostics also gives as rates.
    stage: Any

    def __init__(self, name: str) -> None:
        super().__init__(name, allow_undeclared_parameters=True)  # So that `Tuning` can say why it refuses one.
        self.counts: Counter[str] = Counter()
        self.diagnostics = Diagnostics(self)
        PACKAGE_LOGGER.setLevel(logging.INFO)
        PACKAGE_LOGGER.addHandler(self.diagnostics)
        config = with_open_map(load_node_config(sys.argv, self.get_name(), self.get_namespace()))
        self._tuning = Tuning(self, name, config, self.configure)
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        limit_threads(self.config.threads)
        self.every(REPORT_SECONDS, self._report)

    @property
    def config(self) -> Config:
        return self._tuning.config

    @property
    def robot(self) -> str:
        return (self.config.robot or self.get_namespace()).strip("/")

    def configure(self, config: Config) -> None:
        self.stage.configure(config)

    def keep_map_frame_above(self, odom_frame: str) -> None:
        """Renames the map's frame if the odometry has its name. Each node does so as the first keyframe reaches it."""
        map_frame = map_frame_above(odom_frame, self.config.frames.map)
        if map_frame != self.config.frames.map:
            self._tuning.apply({"frames.map": map_frame})
            PACKAGE_LOGGER.info("%s", describe_renaming(odom_frame, map_frame))

    def state(self) -> dict[str, object]:
        """What /diagnostics shows besides the counts."""
        return {}

    def warnings(self) -> list[str]:
        """Lasting warnings for /diagnostics."""
        return []

    def close(self) -> None:
        PACKAGE_LOGGER.removeHandler(self.diagnostics)
        self.destroy_node()

    def every(self, seconds: float, callback: Callable[[], None]) -> Timer:
        """A timer that also runs while simulated time stands still."""
        return self.create_timer(seconds, callback, clock=self._steady)

    def _report(self) -> None:
        counts = Counter({**self.stage.counts, **self.counts})
        self.diagnostics.publish(counts, self.RATED, self.state(), self.warnings())
