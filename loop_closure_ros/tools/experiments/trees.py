"""The vocabulary tree, trained on the database or on unrelated images, against the adaptive tree."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from loop_closure_ros.geometry.poses import Array
from loop_closure_ros.places.indexes.inverted_file import InvertedFile
from loop_closure_ros.places.vocabulary.adaptive import GrowingTree
from loop_closure_ros.places.vocabulary.tree import Tree
from loop_closure_ros.stopwatch import Stopwatch
from loop_closure_ros.tools.experiments.groups import VIEWS
from loop_closure_ros.tools.experiments.results import Row, panels

BRANCHING = 10
DEPTHS = (3, 4, 5, 6)
FACTOR = 0.5
ADAPTIVE = (*product((1000, 100, 25, 8), [FACTOR]), *product((1000, 100, 25), (0.25, 0.75)))
TRIALS = 2 * len(DEPTHS) + len(ADAPTIVE)
TITLES = {
    "words": "words",
    "recognition": "recognition rate, %",
    "storage_mb": "storage, MB",
    "build_s": "build time, s",
    "indexing_ms": "indexing time per image, ms",
    "capacity": "capacity of the adaptive tree",
}


def trials(database: Sequence[Array], unrelated: Sequence[Array]) -> Iterator[Row]:
    """Both take one array of points for each image. The database holds its groups one after another."""
    GrowingTree(capacity=4, factor=FACTOR).insert(np.concatenate(database)[:100])  # Keeps the compiler off the clock.
    for name, training in (("static", database), ("dynamic", unrelated)):
        for depth in DEPTHS:
            cpu = Stopwatch()
            file = InvertedFile()
            with cpu("build"):
                tree = Tree.fit(np.concatenate(training), BRANCHING, depth)
            with cpu("indexing"):
                for points in database:
                    file.add(tree.quantise(points))
            words = int(np.count_nonzero(tree.children.array[:, 1] == 0))
            figures = _figures(tree, file, words, cpu, database)
            yield {"tree": name, "depth": depth, "capacity": "", "factor": ""} | figures
    for capacity, factor in ADAPTIVE:
        cpu = Stopwatch()
        grown = GrowingTree(capacity, factor)
        with cpu("indexing"):
            for points in database:
                grown.insert(points)
        figures = _figures(grown, grown.file, len(grown.file.lists), cpu, database)
        yield {"tree": "adaptive", "capacity": capacity, "factor": factor} | figures


def _figures(
    tree: Tree, file: InvertedFile, words: int, cpu: Stopwatch, database: Sequence[Array]
) -> dict[str, object]:
    best = np.array([np.argsort(-file.scores(tree.quantise(points)), kind="stable")[:VIEWS] for points in database])
    return {
        "words": words,
        "words_used": len(file.lists),
        "recognition": 100 * float(np.mean(best // VIEWS == np.arange(len(best))[:, None] // VIEWS)),
        "storage_mb": tree.nbytes / 1e6,
        "build_s": cpu.seconds["build"],
        "indexing_ms": 1000 * cpu.seconds["indexing"] / len(database),
    }


def plot(path: Path, rows: Sequence[Row]) -> None:
    adaptive = [row for row in rows if row["tree"] == "adaptive"]
    trees = {
        "tree trained on the database": [row for row in rows if row["tree"] == "static"],
        "tree trained on unrelated images": [row for row in rows if row["tree"] == "dynamic"],
        f"adaptive tree, factor {FACTOR}": [row for row in adaptive if row["factor"] == FACTOR],
    }
    factors = sorted({row["factor"] for row in adaptive})
    by_factor = {f"factor {factor}": [row for row in adaptive if row["factor"] == factor] for factor in factors}
    plots = [
        *((trees, "words", y) for y in ("recognition", "storage_mb", "build_s", "indexing_ms")),
        (trees, "storage_mb", "recognition"),
        *((by_factor, "capacity", y) for y in ("recognition", "words", "storage_mb", "indexing_ms")),
    ]
    figure, axes = panels(3, 3)
    for panel, (curves, x, y) in zip(axes, plots, strict=True):
        for number, (label, points) in enumerate(curves.items(), 0 if curves is trees else len(trees)):
            panel.semilogx([row[x] for row in points], [row[y] for row in points], f"C{number}o-", label=label)
        panel.set(xlabel=TITLES[x], ylabel=TITLES[y])
        panel.legend(fontsize="small")
    figure.savefig(path)
