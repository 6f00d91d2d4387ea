"""`loop-closure models fetch`: download the networks' weights ahead of time."""

import argparse

from loop_closure_ros.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=["fetch"],
        help="download the learned preset's weights, and those of backend cnn if it is chosen, "
        "into the libraries' caches or into -p models.folder:=FOLDER",
    )
    add_config_arguments(parser)


def main(args: argparse.Namespace) -> int:
    config = config_from(args)
    from loop_closure_ros.networks.hub import fetch_hub_model

    for name in [config.dinov2.model] + [config.cnn.model] * ("cnn" in config.backend_names):
        print(f"{name}: {fetch_hub_model(name, config)}")
    from loop_closure_ros.networks.aliked_weights import fetch_aliked  # Last, since Python 3.10 cannot have it.

    print(f"{config.aliked.model}: {fetch_aliked(config)}")
    return 0
