"""The output folder of a run. Earlier outputs are replaced only once all the new ones are written."""

import json
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loop_closure_ros.errors import InputError
from loop_closure_ros.outputs.summary import summarise
from loop_closure_ros.outputs.tables import write_keyframes, write_loops
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.files.trajectories import write_trajectory
from loop_closure_ros.tools.report.page import write_report
from loop_closure_ros.tools.report.search_log import SearchLog

FILES = ("loops.csv", "keyframes.csv", "trajectory.txt", "graph.g2o", "report.html", "summary.json")


def prepare_folder(folder: Path, inputs: Iterable[Path | str | None]) -> None:
    """Refuse now what would fail, or destroy a file of the user, after a long run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _scratch(folder).cleanup()
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"cannot write into the folder {folder}: {cause}") from error
    outputs = [folder / name for name in FILES]
    for path in filter(None, inputs):
        if Path(path).expanduser().resolve() in map(Path.resolve, outputs):
            raise InputError(f"{path} is an input, and the results would overwrite it; choose another output folder")
    for output in filter(Path.exists, outputs):
        if output.is_dir():
            raise InputError(f"cannot write {output}: it is a folder")
        if not (folder / "loops.csv").exists():
            raise InputError(f"{output} is not from an earlier run, and would be lost; choose another output folder")


def write_outputs(folder: Path, pipeline: Pipeline, title: str, log: SearchLog) -> dict[str, Any]:
    """Write every file, and return the summary."""
    with _scratch(folder) as name:
        new = Path(name)
        with pipeline.cpu("report"):
            _write_results(new, pipeline, title, log)
        summary = summarise(pipeline)
        (new / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
        for file in FILES:
            if (new / file).exists():
                (new / file).replace(folder / file)
            else:
                (folder / file).unlink(missing_ok=True)  # An earlier run's would pass for this one's.
    return summary


def _scratch(folder: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=".unfinished-", dir=folder)


def _write_results(folder: Path, pipeline: Pipeline, title: str, log: SearchLog) -> None:
    write_loops(folder / "loops.csv", pipeline.loops, pipeline.retracted)
    write_keyframes(folder / "keyframes.csv", pipeline.keyframes)
    if pipeline.graph is not None:
        from loop_closure_ros.graph.g2o import write_g2o  # Loads GTSAM.

        stamps, poses = pipeline.trajectory()
        if stamps:
            write_trajectory(folder / "trajectory.txt", stamps, poses)
            write_g2o(folder / "graph.g2o", pipeline.graph)
    corrected = {keyframe.id: pipeline.corrected(keyframe.id) for keyframe in pipeline.keyframes}
    corrected |= {} if pipeline.graph is None else pipeline.graph.poses()
    write_report(
        folder / "report.html",
        title=title,
        summary=summarise(pipeline),
        keyframes=pipeline.keyframes,
        corrected={keyframe: pose for keyframe, pose in corrected.items() if pose is not None},
        loops=pipeline.loops,
        retracted=pipeline.retracted,
        log=log,
        map_file=pipeline.place.map,
    )
