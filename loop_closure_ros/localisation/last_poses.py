"""Where each robot was last seen in a map.

A read-only map cannot take that, so it goes to a file under ROS_HOME. The map's next writer takes that file over.
"""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.localisation.guesses import checked
from loop_closure_ros.maps.home import home_folder
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.records.localisation import LastPose, Region

logger = logging.getLogger(__name__)


class LastPoses:
    def __init__(self, map_file: MapFile) -> None:
        assert map_file.path is not None
        self._map = map_file
        name = hashlib.sha256(bytes(map_file.path.resolve())).hexdigest()[:16]
        self._side_file = home_folder() / "last_poses" / f"{name}.json"
        self.by_robot = {pose.robot: pose for pose in (*map_file.last_poses(), *_read(self._side_file))}

    def store(self, pose: LastPose) -> None:
        self.by_robot[pose.robot] = pose
        if self._map.read_only:
            self._write_side_file()
        else:
            self._map.set_last_poses(self.by_robot.values())
            self._side_file.unlink(missing_ok=True)

    def _write_side_file(self) -> None:
        rows = [
            [robot, stamp, region.T_map_body.tolist(), region.covariance.tolist()]
            for robot, stamp, region in self.by_robot.values()
        ]
        home_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        self._side_file.parent.mkdir(exist_ok=True)
        draft = self._side_file.with_suffix(".new")
        draft.write_text(json.dumps(rows))
        draft.replace(self._side_file)


def _read(path: Path) -> list[LastPose]:
    """A pose to start from is not worth refusing the map for."""
    try:
        return [
            LastPose(str(robot), int(stamp), checked(Region(np.array(pose, float), np.array(covariance, float))))
            for robot, stamp, pose, covariance in json.loads(path.read_bytes())
        ]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError, InputError) as error:
        logger.warning("going on without the last poses in %s: %s", path, error)
        return []
