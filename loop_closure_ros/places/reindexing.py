"""Converting a map to another back end or other features."""

from dataclasses import replace

from loop_closure_ros.features.extraction import Extractor
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.places.index import PlaceIndex
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.records.keyframes import Unit


def reindex(map_file: MapFile, config: Config, extract: bool = False) -> None:
    """Train and describe afresh, in one transaction. Poses and loops stay as they are.

    The stored features came from uncompressed images, so only another kind, or `extract`, replaces them.
    """
    backend = make_backend(config)
    with map_file.atomically():
        if extract or map_file.properties().get("features") != config.feature_kind:
            extractor = Extractor(config)
            stored_kind = map_file.properties().get("features", "")
            for view_id in [pose.view_id for first in map_file.poses() for pose in map_file.view_poses(first.id)]:
                map_file.set_properties(features=stored_kind)
                view = replace(map_file.view(*view_id), features=extractor.extract(map_file.keyframe(*view_id)))
                map_file.set_properties(features=config.feature_kind)
                map_file.set_view(view.with_unit(metric_odometry=view.unit is not Unit.ARBITRARY))
        map_file.set_properties(identity="")
        PlaceIndex(backend, map_file)
