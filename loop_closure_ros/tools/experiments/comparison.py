"""Running one back end over one sequence, and plotting many such runs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from loop_closure_ros.errors import InputError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.stage import Prepared
from loop_closure_ros.records.inputs import Event
from loop_closure_ros.tools.evaluation.detection import LoopTruth, detection_figures
from loop_closure_ros.tools.evaluation.loops_file import LoopRow
from loop_closure_ros.tools.evaluation.trajectory_error import Stamped, trajectory_error
from loop_closure_ros.tools.experiments.footprint import footprint
from loop_closure_ros.tools.experiments.results import Row, panels
from loop_closure_ros.tools.results.summary import summarise

PLOTTED = {
    "top1": "top-1 retrieval, %",
    "rfp_before": "recall at full precision before verification, %",
    "rfp_after": "recall at full precision after verification, %",
    "recall": "recall as published, %",
    "cpu_ms": "CPU per keyframe, ms",
    "index_kb": "index per keyframe, kB",
}


def measure(config: Config, events: Iterable[Event], truth: LoopTruth, true_poses: Stamped | None) -> Row:
    retrieved: list[LoopRow] = []

    def note_best(prepared: Prepared, *_: object) -> None:
        if prepared.similarity is not None and prepared.similarity.any():
            best = prepared.similarity.argmax()
            retrieved.append(
                LoopRow(prepared.view.pose.frame, pipeline.keyframes[best].frame, prepared.similarity[best])
            )

    with Pipeline(config, note_best) as pipeline:
        pipeline.run(events)
        if not pipeline.keyframes:
            raise InputError("no image could be used")
        truth = truth.among(pose.frame for pose in pipeline.keyframes)
        loops = [LoopRow(loop.query.frame, loop.match.frame, loop.score) for loop in pipeline.loops]
        before = detection_figures(retrieved, truth)
        after = detection_figures(loops, truth)
        summary = summarise(pipeline)
        stamps, poses = pipeline.trajectory()
        return {
            "top1": before.get("recall", ""),
            "rfp_before": before.get("recall_at_full_precision", ""),
            "rfp_after": after.get("recall_at_full_precision", ""),
            "recall": after.get("recall", ""),
            "false": after["false"],
            "ate_m": trajectory_error((stamps, np.array(poses)), true_poses) if true_poses and poses else "",
            "cpu_ms": summary["cpu_ms_per_keyframe"],
            "training_s": float(summary["cpu_seconds"].get("training", 0)),
            "index_kb": footprint(pipeline.place.backend) / len(pipeline.keyframes) / 1000,
        }


def plot(path: Path, rows: Sequence[Row]) -> None:
    backends = list(dict.fromkeys(row["backend"] for row in rows))
    sequences = list(dict.fromkeys(row["sequence"] for row in rows))
    figure, axes = panels(2, 3)
    figure.set_figheight(3 + 0.2 * len(backends) * (1 + len(sequences)))
    height = 0.8 / len(sequences)
    for panel, (column, title) in zip(axes, PLOTTED.items(), strict=True):
        for number, sequence in enumerate(sequences):
            own = [row for row in rows if row["sequence"] == sequence]
            places = [backends.index(row["backend"]) - 0.4 + (number + 0.5) * height for row in own]
            panel.barh(places, [row[column] or 0 for row in own], height)
        panel.set_yticks(range(len(backends)), [name.replace(" ", "\n") for name in backends], parse_math=False)
        panel.set_xlabel(title)
        panel.invert_yaxis()
    legend = figure.legend(axes[0].containers, sequences, loc="upper center", ncols=len(sequences))
    for label in legend.texts:
        label.set_parse_math(False)
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - 0.4 / figure.get_figheight()))  # type: ignore[union-attr, call-arg]
    figure.savefig(path)
