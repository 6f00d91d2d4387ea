"""What the actions of `loop-closure map` share."""

import argparse
from collections.abc import Callable
from typing import Any

from loop_closure_ros.features.kinds import type_of
from loop_closure_ros.maps.map_file import MapFile
from loop_closure_ros.maps.placement import stored_dof
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.loading import home_expanded, load_config
from loop_closure_ros.threads import limit_threads

Action = Callable[[argparse.Namespace], int | None]


def add_action(
    actions: Any, name: str, action: Action, summary: str, writes_map: bool = False
) -> argparse.ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.set_defaults(action=action)
    parser.add_argument("map", type=home_expanded, metavar="MAP", help="map file")
    if writes_map:
        parser.add_argument("-o", "--output", type=home_expanded, required=True, metavar="NEW", help="new map file")
    return parser


def config_for(map_file: MapFile, args: argparse.Namespace) -> Config:
    """Without a parameter file, the map's own back end and features are the defaults. Its `graph.dof` always is."""
    stored = [f"graph.dof:={stored_dof(map_file)}"]
    properties = map_file.properties()
    if not args.config:
        features = properties.get("features", "unknown")
        if features != "unknown":
            feature_type = type_of(features)
            stored.append(f"features.type:={feature_type}")
            if feature_type != features:
                stored.append(f"{feature_type}.model:={features}")
        if "backend" in properties:
            stored.append(f"backend:={properties['backend']}")
    config = load_config(args.config, [*stored, *args.param])
    limit_threads(config.threads)
    return config
