import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = Path(os.environ.get("LOOP_CLOSURE_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        missing = pytest.fail if os.environ.get("CI") else pytest.skip
        missing(f"no real recordings at {folder}; set LOOP_CLOSURE_DATA")
    return folder


@pytest.fixture(scope="session")
def score(data):
    """Scores an output folder against a sequence's ground truth."""

    def run(sequence, output):
        command = [sys.executable, data.parent / "score.py", data / sequence, output]
        return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)

    return run
