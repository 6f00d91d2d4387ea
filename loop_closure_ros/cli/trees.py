"""`loop-closure trees`: trained vocabulary trees against the adaptive tree, on images in groups of four."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from loop_closure_ros.errors import InputError
from loop_closure_ros.features.sift import make_detector
from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.place import FeatureParameters
from loop_closure_ros.places.indexes.inverted_file import MAX_FEATURES
from loop_closure_ros.places.vocabulary.points import as_points
from loop_closure_ros.threads import limit_threads
from loop_closure_ros.tools.experiments import trees
from loop_closure_ros.tools.experiments.groups import choose_images
from loop_closure_ros.tools.experiments.results import write_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", type=Path, metavar="IMAGES", help="ukbench, or photographs to make four views of")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="folder for table and plots")
    parser.add_argument("--groups", type=int, default=250, metavar="N", help="groups of four views (default: 250)")
    parser.add_argument(
        "--sequence",
        type=Path,
        action="append",
        default=[],
        metavar="INPUT",
        help="take a tenth of the groups from consecutive frames of this recording; may be repeated",
    )
    parser.add_argument(
        "--training", type=Path, metavar="FOLDER", help="unrelated images (default: the photographs that are left)"
    )


def main(args: argparse.Namespace) -> int:
    if args.groups < 2:
        raise InputError(f"--groups must be at least 2, not {args.groups}")
    limit_threads(1)
    database, unrelated = choose_images(args.images, args.groups, args.sequence, args.training)
    args.output.mkdir(parents=True, exist_ok=True)
    trials = trees.trials(
        _points(database, Config().features.count, "database"), _points(unrelated, MAX_FEATURES, "training")
    )
    rows = list(tqdm(trials, "trees", trees.TRIALS, unit="tree", disable=None, leave=False))
    print(write_table(args.output / "trees.csv", rows))
    trees.plot(args.output / "trees.png", rows)
    return 0


def _points(images: Iterable[Array], count: int, purpose: str) -> list[Array]:
    detect = make_detector(Config(features=FeatureParameters(count=count)))
    images = tqdm(images, purpose, unit="image", disable=None, leave=False)
    points = [as_points(detect(image, None).descriptors) for image in images]
    if not any(map(len, points)):
        raise InputError(f"the {purpose} images are blank")
    return points
