import subprocess
import sys

import pytest
from rclpy.serialization import serialize_message
from support.ros import EVERY_FRAME, drive

from loop_closure_ros.nodes.conversion.loops import candidates_to_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.recording import RECTIFIED

# In a new process, loading a function from numba's cache takes the same path as compiling it.
FIRST_USES = """
import sys
from pathlib import Path
from numba.core.dispatcher import Dispatcher
from rclpy.serialization import deserialize_message
from loop_closure_ros.msg import LoopCandidates
from loop_closure_ros.nodes.conversion.loops import candidates_from_msg
from loop_closure_ros.nodes.verification.warm_up import warm_up
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.verification.stage import VerificationStage

config, compile = load_config([], sys.argv[2:]), Dispatcher.compile
warm_up(config)
Dispatcher.compile = lambda self, types: print(self.__name__, types) or compile(self, types)
stage = VerificationStage(config)
for file in Path(sys.argv[1]).iterdir():
    stage.verify(candidates_from_msg(deserialize_message(file.read_bytes(), LoopCandidates)))
print(stage.counts["loops"])
"""
DRIVES = {
    "orb": [{}, {"depth": True}, {"T_camera_right": RECTIFIED}, {"drift": None}],
    "sift": [{}],
}


@pytest.mark.parametrize("features", DRIVES)
def test_verification_compiles_nothing_after_its_warm_up(tmp_path, features):
    settings = [*EVERY_FRAME, f"features.type:={features}"]
    for number, options in enumerate(DRIVES[features]):

        def keep(_, candidates, verdict, number=number):
            file = tmp_path / f"{number}-{verdict.query.number}"
            file.write_bytes(serialize_message(candidates_to_msg(candidates)))

        with Pipeline(load_config([], [*settings, "graph.enabled:=false"]), keep) as pipeline:
            pipeline.run(drive.__wrapped__(1.15, **options).events())
    output = subprocess.check_output([sys.executable, "-c", FIRST_USES, tmp_path, *settings], text=True)
    *compiled, loops = output.splitlines()
    assert compiled == []
    assert int(loops) >= 3 * len(DRIVES[features])
