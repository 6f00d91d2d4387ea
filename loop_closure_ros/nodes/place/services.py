"""Opening the live map, and the services that act on all of it."""

import json
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.maps.home import discard_if_empty, new_dated_path
from loop_closure_ros.maps.placement import starting_poses
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.graph import change_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_to_msg
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import values
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.srv import Export, GetHistory

log = logging.getLogger(__name__)


def open_stage(config: Config) -> PlaceStage:
    """Without `map.path`, start a dated map under ROS_HOME."""
    if not config.map.path and not config.map.read_only:
        config = replace(config, map=replace(config.map, path=str(new_dated_path())))
    stage = PlaceStage(config)
    log.info("the map is %s, with %d keyframes%s", stage.map.path, len(stage.map), " (read-only)" * stage.map.read_only)
    return stage


def close_stage(stage: PlaceStage) -> None:
    stage.close()
    if discard_if_empty(stage.map):
        log.info("the map %s holds no keyframe, and is not kept", stage.map.path)


class MapServices:
    def __init__(self, node: StageNode, reset: Callable[[], None]) -> None:
        self._node, self._start_afresh = node, reset
        self._exporting = False
        node.create_service(GetHistory, "get_history", self._history)
        node.create_service(Trigger, "reset", self._reset)
        node.create_service(Export, "export", self._export, callback_group=ReentrantCallbackGroup())

    def _history(self, _: GetHistory.Request, response: GetHistory.Response) -> GetHistory.Response:
        stored = self._node.stage.map
        response.graph = change_to_msg(stored.graph())
        response.corrected = corrected_to_msg(starting_poses(stored))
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
            response.success = True
            response.message = f"the map is now {self._node.stage.map.path}" + f"; {old.path} is kept" * bool(len(old))
        return response

    async def _export(self, request: Export.Request, response: Export.Response) -> Export.Response:
        """Another process reads the open file, so that mapping goes on."""
        if not request.folder or "\0" in request.folder:
            response.message = "name the folder to export to"
            return response
        if self._exporting:
            response.message = "another export is running; call again when it has ended"
            return response
        options = [f"--output={request.folder}"]
        options += [f"--{name}" for name in ("images", "colmap") if getattr(request, name)]
        options += [
            f"--param=grid.{name}:={json.dumps(value)}" for name, value in values(self._node.config.grid).items()
        ]
        arguments = [*options, "--", str(self._node.stage.map.path)]
        seconds = self._node.config.map.export_timeout
        done = Future(executor=self._node.executor)
        self._exporting = True
        threading.Thread(target=lambda: done.set_result(_run_export(arguments, seconds))).start()
        response.success, response.message = await done
        self._exporting = False
        return response


def _run_export(arguments: list[str], seconds: float) -> tuple[bool, str]:
    """Whether it succeeded, and what it said."""
    command = [sys.executable, "-m", "loop_closure_ros", "map", "export", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds)
    except subprocess.TimeoutExpired:
        return False, f"the export was stopped after {seconds:g} s, which is map.export_timeout"
    except OSError as error:
        return False, f"the export could not start: {error.strerror}"
    if result.returncode:
        return False, result.stderr.strip() or f"the export ended with status {result.returncode}"
    return True, result.stdout.strip()
