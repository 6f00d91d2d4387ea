"""The offline cases. Each differs from the first in one respect."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed
from loop_closure_ros.recordings.files.side_files import with_side_files
from loop_closure_ros.recordings.options import RecordingOptions
from loop_closure_ros.tools.benchmark import padding
from loop_closure_ros.tools.benchmark.inputs import Size, scenario, write_input
from loop_closure_ros.tools.benchmark.measurement import Case, Result, measure
from loop_closure_ros.tools.evaluation.detection import LoopTruth, detection_figures
from loop_closure_ros.tools.evaluation.loops_file import LoopRow

Row = dict[str, Any]


@dataclass(frozen=True)
class Suite:
    config: Config
    scratch: Path
    maps: Path  # Padded maps are kept here, and made only once.
    size: Size
    frames: int

    def simulated(self, size: Size | None = None, sensor: str | None = None, reader: str = "folder") -> Case:
        """The last simulated recording makes way for this one, since a 4K bag is large."""
        folder = self.scratch / "simulated"
        sensor = sensor or self.config.sensor
        shutil.rmtree(folder, ignore_errors=True)
        reader = "mcap" if sensor in ("rgbd", "stereo") and reader != "sqlite3" else reader
        path = write_input(folder, scenario(size or self.size, sensor, self.frames), reader)
        return Case(replace(self.config, sensor=sensor), path, with_side_files(RecordingOptions(), folder))

    def on_recording(
        self, case: Case, truth: LoopTruth | None, backends: Sequence[str], pads: Sequence[int], photos: Sequence[Path]
    ) -> Iterator[tuple[str, Row]]:
        for backend in dict.fromkeys([self.config.backend, *backends]):
            yield backend, _scored(measure(replace(case, config=replace(case.config, backend=backend))), truth)
        for keyframes in sorted(pads):
            config = changed(case.config, {"map.path": str(self.maps / f"padded-{keyframes}.db")})
            padding.pad(changed(config, {"keyframes.keep_all": True}), keyframes, photos)
            result = measure(replace(case, config=config))
            yield f"map of {keyframes}", _scored(result, truth)

    def on_simulations(
        self, sensors: Sequence[str], readers: Sequence[str], sizes: Sequence[Size]
    ) -> Iterator[tuple[str, Row]]:
        for sensor in sensors:
            yield sensor, measure(self.simulated(sensor=sensor)).figures
        for reader in readers:
            yield reader, measure(self.simulated(sensor="mono", reader=reader)).figures
        for size in sizes:
            yield "{}x{}".format(*size), measure(self.simulated(size)).figures


def _scored(result: Result, truth: LoopTruth | None) -> Row:
    """A loop into the padding is false, with or without a truth."""
    own = [loop for loop in result.loops if loop.match.id.robot != padding.ROBOT]
    figures = {**result.figures, "into_padding": len(result.loops) - len(own)}
    if truth is None:
        return figures
    rows = [LoopRow(loop.query.frame, loop.match.frame, loop.score) for loop in own]
    detection = detection_figures(rows, truth.among(result.keyframes))
    return {**figures, "recall": detection.get("recall", ""), "false": detection["false"] + figures["into_padding"]}
