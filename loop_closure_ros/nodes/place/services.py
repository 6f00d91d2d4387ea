"""Opening the live map, and the services that act on all of it."""

import json
import logging
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from loop_closure_ros.errors import LoopClosureError, MapError
from loop_closure_ros.maps.home import discard_if_empty, new_dated_path
from loop_closure_ros.maps.placement import solved_graph, starting_poses
from loop_closure_ros.nodes.common.stage_node import StageNode
from loop_closure_ros.nodes.conversion.graph import change_to_msg
from loop_closure_ros.nodes.conversion.keyframes import corrected_to_msg
from loop_closure_ros.nodes.place.map_state import MapState
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed, home_expanded, values
from loop_closure_ros.places.stage import PlaceStage
from loop_closure_ros.srv import Export, GetHistory, OpenMap

log = logging.getLogger(__name__)


def open_stage(config: Config) -> PlaceStage:
    """Without `map.path`, start a dated map under ROS_HOME."""
    if not config.map.path and not config.map.read_only:
        config = replace(config, map=replace(config.map, path=str(new_dated_path())))
    stage = PlaceStage(config)
    log.info("%s", _describe(stage))
    return stage


def _describe(stage: PlaceStage) -> str:
    return f"the map is {stage.map.path}, with {len(stage.map)} keyframes" + " (read-only)" * stage.map.read_only


def close_stage(stage: PlaceStage) -> None:
    stage.close()
    if discard_if_empty(stage.map):
        log.info("the map %s holds no keyframe, and is not kept", stage.map.path)


class MapServices:
    """`switch_to` gives the node the stage of another map."""

    def __init__(self, node: StageNode, state: MapState, switch_to: Callable[[PlaceStage], None]) -> None:
        self._node = node
        self._state = state
        self._switch_to = switch_to
        self._exporting = False
        node.create_service(GetHistory, "get_history", self._history)
        node.create_service(Trigger, "reset", self._reset)
        node.create_service(OpenMap, "open_map", self._open_map)
        node.create_service(Export, "export", self._export, callback_group=ReentrantCallbackGroup())

    def _history(self, _: GetHistory.Request, response: GetHistory.Response) -> GetHistory.Response:
        stored = self._node.stage.map
        response.graph = change_to_msg(stored.graph())
        response.corrected = corrected_to_msg(starting_poses(stored))
        response.opening = self._state.opening
        response.read_only = stored.read_only
        return response

    def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        old = self._node.stage.map
        if old.read_only:
            response.message = f"the map {old.path} is read-only; call relocalize to start afresh in it"
            return response
        try:
            self._change_file(self._config_for("", read_only=False))
        except (LoopClosureError, OSError) as error:
            response.message = str(error)
        else:
            response.success = True
            response.message = f"the map is now {self._node.stage.map.path}" + f"; {old.path} is kept" * bool(len(old))
        return response

    def _open_map(self, request: OpenMap.Request, response: OpenMap.Response) -> OpenMap.Response:
        current = self._node.stage.map
        try:
            config = self._config_for(request.path or str(current.path), request.read_only)
            if not _is_same_file(home_expanded(config.map.path), current.path):
                self._change_file(config)
            elif request.read_only != current.read_only:
                self._change_mode(config)
        except (LoopClosureError, OSError) as error:
            response.message = str(error)
        else:
            response.success = True
            response.message = _describe(self._node.stage)
        return response

    def _config_for(self, path: str, read_only: bool) -> Config:
        return changed(self._node.config, {"map.path": path, "map.read_only": read_only})

    def _change_file(self, config: Config) -> None:
        old = self._node.stage
        self._switch_to(open_stage(config))
        _conclude(old)
        close_stage(old)

    def _change_mode(self, config: Config) -> None:
        """The file is closed first: closing it drops every lock that this process has on it."""
        old = self._node.stage
        if config.map.read_only and not len(old.map):
            raise MapError(f"the map {old.map.path} holds no keyframe to localise in")
        _conclude(old)
        old.close()
        try:
            stage = open_stage(config)
        except (LoopClosureError, OSError):
            self._switch_to(open_stage(old.config))
            raise
        self._switch_to(stage)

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


def _is_same_file(path: Path, other: Path) -> bool:
    return path.exists() and other.exists() and path.samefile(other)


def _conclude(stage: PlaceStage) -> None:
    """The pose graph node's last result may still be under way, so the map gets one from here."""
    try:
        stage.finish()
        if len(stage.map) and not stage.map.read_only and stage.config.graph.enabled:
            stage.store_poses(solved_graph(stage.map).poses())
    except MapError as error:
        log.warning("%s", error)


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
