"""The output folder of a run. Earlier outputs are replaced only once all the new ones are written."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.outputs.ownership import check_folder, replacing_outputs
from loop_closure_ros.outputs.tables import write_keyframes, write_loops
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.tools.report.of_run import write_report
from loop_closure_ros.tools.report.search_log import SearchLog
from loop_closure_ros.tools.results.summary import summarise

FILES = ("loops.csv", "keyframes.csv", "trajectory.txt", "graph.g2o", "report.html", "summary.json")


def prepare_folder(folder: Path, inputs: Iterable[Path | str | None]) -> None:
    """Refuse now what would fail, or destroy a file of the user, after a long run."""
    outputs = [(folder / name).resolve() for name in FILES]
    for path in filter(None, inputs):
        if Path(path).expanduser().resolve() in outputs:
            raise InputError(f"{path} is an input, and the results would overwrite it; choose another output folder")
    check_folder(folder, FILES)


def write_outputs(folder: Path, pipeline: Pipeline, title: str, log: SearchLog) -> dict[str, Any]:
    """Write every file, and return the summary."""
    with replacing_outputs(folder) as new:
        with pipeline.cpu("report"):
            _write_results(new, pipeline, title, log)
        summary = summarise(pipeline)
        (new / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return summary


def _write_results(folder: Path, pipeline: Pipeline, title: str, log: SearchLog) -> None:
    write_loops(folder / "loops.csv", pipeline.loops, pipeline.retracted)
    write_keyframes(folder / "keyframes.csv", pipeline.keyframes)
    if pipeline.graph is not None:
        from loop_closure_ros.graph.g2o import write_g2o  # Loads GTSAM.

        stamps, poses = pipeline.trajectory()
        if stamps:
            write_trajectory(folder / "trajectory.txt", stamps, poses)
            write_g2o(folder / "graph.g2o", pipeline.graph)
    write_report(folder / "report.html", title, pipeline, log, summarise(pipeline))
