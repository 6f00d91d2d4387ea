"""`loop-closure models fetch`: download the networks' weights ahead of time."""

import argparse

from loop_closure_ros.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        choices=["fetch"],
        help="download the weights of the learned preset, and of any other network that the parameters choose, "
        "into the libraries' caches or into -p models.folder:=FOLDER",
    )
    add_config_arguments(parser)


def main(args: argparse.Namespace) -> int:
    config = config_from(args)
    from loop_closure_ros.networks.edgepoint2_weights import fetch_edgepoint2
    from loop_closure_ros.networks.hub import fetch_hub_model

    print(f"{config.edgepoint2.model}: {fetch_edgepoint2(config)}")
    for backend, name in ("dinov2", config.dinov2.model), ("cnn", config.cnn.model):
        if backend in config.backend_names:
            print(f"{name}: {fetch_hub_model(name, config)}")
    if "aliked" in (config.features.type, config.features.fallback):
        from loop_closure_ros.networks.aliked_weights import fetch_aliked  # Python 3.10 cannot import it.

        print(f"{config.aliked.model}: {fetch_aliked(config)}")
    return 0
