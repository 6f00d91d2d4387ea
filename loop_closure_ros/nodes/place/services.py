"""Opening the live map, and the services that act on all of it."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.graph import change_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_to_msg
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.srv import Export, GetHistory

log = logging.getLogger(__name__)


def open_stage(config: Config) -> PlaceStage:
    """Without `map.path`, start a dated map under ROS_HOME."""
    if not config.map.path and not config.map.read_only:
        folder = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser() / "loop_closure_ros"
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"map-{datetime.now():%Y-%m-%d-%H%M%S-%f}.db"
        config = replace(config, map=replace(config.map, path=str(path)))
    stage = PlaceStage(config)
    log.info("the map is %s, with %d keyframes%s", stage.map.path, len(stage.map), " (read-only)" * stage.map.read_only)
    return stage


class MapServices:
    def __init__(self, node: StageNode, reset: Callable[[], None]) -> None:
        self._node, self._start_afresh = node, reset
        node.create_service(GetHistory, "get_history", self._history)
        node.create_service(Trigger, "reset", self._reset)
        node.create_service(Export, "export", self._export, callback_group=ReentrantCallbackGroup())

    def _history(self, _: GetHistory.Request, response: GetHistory.Response) -> GetHistory.Response:
        stored = self._node.stage.map
        response.graph = change_to_msg(stored.graph())
        response.corrected = corrected_to_msg(stored.corrected())
        return response

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        old = self._node.stage.map
        if old.read_only:
            response.message = f"the map {old.path} is read-only; call relocalize to start afresh in it"
            return response
        try:
            self._start_afresh()
        except (LoopClosureError, OSError) as error:
            response.message = str(error)
        else:
            response.success, response.message = True, f"the map is now {self._node.stage.map.path}; {old.path} is kept"
        return response

    async def _export(self, request: Export.Request, response: Export.Response) -> Export.Response:
        """Another process reads the open file, so that mapping goes on."""
        if not request.folder or "\0" in request.folder:
            response.message = "name the folder to export to"
            return response
        paths = [f"--output={Path(request.folder).expanduser().resolve()}", str(self._node.stage.map.path)]
        command = [sys.executable, "-m", "loop_closure_ros", "map", "export", *paths]
        done = Future(executor=self._node.executor)
        threading.Thread(
            target=lambda: done.set_result(subprocess.run(command, capture_output=True, text=True))
        ).start()
        result = await done
        response.success = result.returncode == 0
        response.message = (result.stdout if response.success else result.stderr).strip()
        return response
