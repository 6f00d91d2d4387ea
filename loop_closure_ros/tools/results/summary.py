"""summary.json: what a run did, and what it cost."""

from typing import Any

from loop_closure_ros.parameters.declare import values
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.profiler import KEYFRAME_ACTIVITIES
from loop_closure_ros.records.edges import StepKind


def summarise(pipeline: Pipeline) -> dict[str, Any]:
    seconds = pipeline.cpu.seconds()
    keyframes = len(pipeline.keyframes)
    milliseconds = 1000 * sum(seconds[activity] for activity in KEYFRAME_ACTIVITIES)
    return {
        "frames": pipeline.camera.counts["frames"],
        "keyframes": keyframes,
        "map_keyframes": len(pipeline.place.map),
        "loops": len(pipeline.loops),
        "retracted": len(pipeline.retracted),
        "steps": {kind.value: pipeline.place.counts[f"steps.{kind.value}"] for kind in StepKind},
        "findings": list(pipeline.place.findings.values()),
        "cpu_ms_per_keyframe": round(milliseconds / max(1, keyframes), 3),
        "cpu_seconds": {activity: round(spent, 4) for activity, spent in seconds.items()},
        "counts": {stage: dict(counts) for stage, counts in pipeline.counts.items()},
        "parameters": values(pipeline.config),
    }
