"""The occupancy grid on `map`. It is made only while someone subscribes, in slices between the keyframes."""

import time
from collections import deque

from nav_msgs.msg import OccupancyGrid

from loop_closure_ros.geometry.poses import Pose
from loop_closure_ros.maps.placement import poses_in_map_frame
from loop_closure_ros.nodes.common.channels import GRID
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.basics import header, packed
from loop_closure_ros.occupancy.grid import GridTooLargeError, Occupancy
from loop_closure_ros.occupancy.mapping import GridMapper, check_grid
from loop_closure_ros.records.keyframes import KeyframeId

POLL_SECONDS = 0.5
SLICE_SECONDS = 0.03
SLICE_PERIOD_SECONDS = 0.05
REST_FACTOR = 20  # Reading all poses cannot be sliced, so it is followed by a rest that is so many times as long.


class GridTopic:
    def __init__(self, node: StageNode) -> None:
        check_grid(node.config.grid)
        self.fault = ""
        self._node = node
        self._publisher = GRID.publisher(node)
        self._has_published = False
        self._mapper: GridMapper | None = None
        self._is_stale = True
        self._resting_until = 0.0
        self._work: deque[tuple[KeyframeId, Pose | None]] = deque()
        self._slicing = node.every(SLICE_PERIOD_SECONDS, self._work_a_slice)
        self._slicing.cancel()
        node.every(POLL_SECONDS, self._poll)

    def changed(self) -> None:
        """Call it when the map's poses have."""
        self._is_stale = True

    def _is_wanted(self) -> bool:
        config = self._node.config
        return config.grid.enabled and config.graph.enabled and self._publisher.get_subscription_count() > 0

    def _current_mapper(self) -> GridMapper:
        """Another map, or other parameters, start the grid afresh."""
        map_file, parameters = self._node.stage.map, self._node.config.grid
        if self._mapper is None or self._mapper.map is not map_file or self._mapper.parameters != parameters:
            self._mapper = GridMapper(map_file, parameters)
            self._work.clear()
            self._slicing.cancel()
            self._is_stale = True
            self.fault = ""
            self._withdraw()
        return self._mapper

    def _poll(self) -> None:
        mapper = self._current_mapper()
        started = time.monotonic()
        if not self._is_wanted():
            if self._is_stale or self._work:
                self._withdraw()
        elif self._work:
            self._slicing.reset()
        elif self._is_stale and not self.fault and started > self._resting_until:
            self._is_stale = False
            poses = poses_in_map_frame(mapper.map)
            self._work.extend((keyframe, poses.get(keyframe)) for keyframe in mapper.outdated(poses))
            self._resting_until = started + REST_FACTOR * (time.monotonic() - started)
            if self._work or not self._has_published:
                self._slicing.reset()

    def _work_a_slice(self) -> None:
        mapper = self._current_mapper()
        deadline = time.monotonic() + SLICE_SECONDS
        if not self._is_wanted():
            self._slicing.cancel()
            return
        try:
            while self._work and time.monotonic() < deadline:
                mapper.place(*self._work.popleft())
        except GridTooLargeError as error:
            self.fault = str(error)
            self._work.clear()
        if not self._work:
            self._slicing.cancel()
            self._publish(mapper.grid.occupancy())

    def _publish(self, occupancy: Occupancy | None) -> None:
        if occupancy is None:
            return
        now = self._node.get_clock().now().nanoseconds
        message = OccupancyGrid(header=header(now, self._node.config.frames.map), data=packed(occupancy.cells, "b"))
        message.info.map_load_time = message.header.stamp
        message.info.resolution = occupancy.resolution
        message.info.height, message.info.width = occupancy.cells.shape
        message.info.origin.position.x, message.info.origin.position.y = occupancy.origin
        self._publisher.publish(message)
        self._has_published = True

    def _withdraw(self) -> None:
        """A latched grid that is out of date must not reach the next subscriber, such as a map saver."""
        if self._has_published:
            self._node.destroy_publisher(self._publisher)
            self._publisher = GRID.publisher(self._node)
            self._has_published = False
