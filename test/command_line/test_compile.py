import os
import subprocess
import sys

# In a new process, loading a function from numba's cache takes the same path as compiling it.
AFTER_COMPILE = """
import sys
from itertools import islice
from numba.core.dispatcher import Dispatcher
from loop_closure_ros.cli.main import main
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.opening import open_recording

assert main(["compile"]) == 0
print("then:")
compile = Dispatcher.compile
Dispatcher.compile = lambda self, types: print(self.__module__, self.__name__, types) or compile(self, types)
for name, backend in [("tum_desk", "voting"), ("euroc_v101", "vocabulary_tree"), ("office_loop", "vlad")]:
    config = load_config([], ["keyframes.keep_all:=true", "search.skip_recent:=3", f"backend:={backend}"])
    with Pipeline(config) as pipeline:
        pipeline.run(islice(open_recording(f"{sys.argv[1]}/{name}").events(), 40))
    assert len(pipeline.keyframes) > 10
"""
ONE_FUNCTION = """
import logging
from loop_closure_ros import compiled
from loop_closure_ros.geometry.triangulation import dot

logging.basicConfig()
compiled.REPORT_SECONDS = 0
dot((1.0, 2.0, 3.0), (1.0, 2.0, 3.0))
"""


def test_real_recordings_need_nothing_that_the_command_has_not_compiled(data):
    output = subprocess.check_output([sys.executable, "-c", AFTER_COMPILE, data], text=True)
    assert output.partition("then:")[1:] == ("then:", "\n")


def test_only_a_start_that_compiles_says_so(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    for reports in (1, 0):
        result = subprocess.run([sys.executable, "-c", ONE_FUNCTION], env=environment, capture_output=True, check=True)
        assert result.stderr.count(b"compiling") == reports
