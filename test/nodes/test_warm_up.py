import subprocess
import sys
from pathlib import Path

import pytest
from rclpy.serialization import serialize_message
from support.ros import EVERY_FRAME, drive

from loop_closure_ros.nodes.conversion.keyframes import keyframe_to_msg
from loop_closure_ros.nodes.conversion.loops import candidates_to_msg, verdict_to_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.recording import RECTIFIED

# In a new process, loading a function from numba's cache takes the same path as compiling it.
# A back end's code is left out: it compiles as its index grows, while the camera node holds the keyframes.
PRELUDE = """
import sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from rclpy.serialization import deserialize_message
from loop_closure_ros import msg
from loop_closure_ros.nodes.conversion import keyframes, loops
from loop_closure_ros.parameters.loading import load_config

config, compile = load_config([], sys.argv[2:]), Dispatcher.compile
drives = sorted(Path(sys.argv[1]).iterdir())

def reporting(self, types):
    if ".places." not in self.__module__ and not self.__module__.endswith(".codewords"):
        print(self.__module__, self.__name__, types)
    return compile(self, types)

def read(drive, kind):
    return [deserialize_message(file.read_bytes(), kind) for file in sorted(drive.glob(f"*.{kind.__name__}"))]
"""
VERIFICATION = """
from loop_closure_ros.nodes.verification.warm_up import warm_up
from loop_closure_ros.verification.stage import VerificationStage

warm_up(config.features.type == "orb")
Dispatcher.compile = reporting
stage = VerificationStage(config.verification)
for drive in drives:
    for candidates in read(drive, msg.LoopCandidates):
        stage.verify(loops.candidates_from_msg(candidates))
print(stage.counts["matches"])
"""
PLACE = """
from loop_closure_ros.nodes.place.warm_up import warm_up
from loop_closure_ros.places.stage import PlaceStage

warm_up(config.features.type == "orb")
Dispatcher.compile = reporting
closed = 0
for drive in drives:
    stage = PlaceStage(config)
    for keyframe, verdict in zip(read(drive, msg.Keyframe), read(drive, msg.Verdict)):
        prepared = stage.prepare(keyframes.keyframe_from_msg(keyframe))
        stage.track(prepared)
        stage.propose(prepared)
        stage.store(prepared)
        closed += len(stage.decide(loops.verdict_from_msg(verdict)).loops)
print(closed)
"""
DRIVES = {
    "orb": [{}, {"depth": True}, {"T_camera_right": RECTIFIED}, {"drift": None}],
    "sift": [{}],
}


def record(folder: Path, settings, options):
    """Keeps the messages that the nodes would send each other."""
    folder.mkdir()

    def keep(prepared, candidates, verdict):
        for message in (
            keyframe_to_msg(prepared.keyframe, False),
            candidates_to_msg(candidates),
            verdict_to_msg(verdict),
        ):
            (folder / f"{verdict.query.number:03}.{type(message).__name__}").write_bytes(serialize_message(message))

    with Pipeline(load_config([], [*settings, "graph.enabled:=false"]), keep) as pipeline:
        pipeline.run(drive.__wrapped__(1.15, **options).events())


@pytest.mark.parametrize("features", DRIVES)
def test_nothing_compiles_after_the_warm_up(tmp_path, features):
    settings = [*EVERY_FRAME, f"features.type:={features}"]
    for number, options in enumerate(DRIVES[features]):
        record(tmp_path / str(number), settings, options)
    compiled = {}
    for node, code in {"verification": VERIFICATION, "place": PLACE}.items():
        output = subprocess.check_output([sys.executable, "-c", PRELUDE + code, tmp_path, *settings], text=True)
        *compiled[node], loops = output.splitlines()
        assert int(loops) >= 3 * len(DRIVES[features])
    assert compiled == {"verification": [], "place": []}
