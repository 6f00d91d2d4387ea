import os
import subprocess
import sys

import pytest

HOT_LOOP = """
from loop_closure_ros.compiled import compiled

@compiled
def double(x):
    return 2 * x

@compiled
def quadruple(x):
    return double(double(x))

print(quadruple(3), len(quadruple.signatures))
"""


@pytest.mark.parametrize("has_cache_folder", [False, True])
def test_code_compiles_with_nowhere_to_write_and_the_cure_that_is_named_works(tmp_path, has_cache_folder):
    """Files stand where the folders would go, since permissions do not stop root."""
    (tmp_path / "hot_loop.py").write_text(HOT_LOOP)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    environment = {**os.environ, "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home" / ".cache")}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path / "cache") if has_cache_folder else ""
    command = [sys.executable, tmp_path / "hot_loop.py"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["12", "1"]
    assert result.stderr.count("set NUMBA_CACHE_DIR") == (0 if has_cache_folder else 1)
    assert any(tmp_path.rglob("*.nbi")) == has_cache_folder
