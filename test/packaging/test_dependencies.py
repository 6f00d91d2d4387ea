"""What pip installs, on the computers that robots have."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from configparser import ConfigParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
CONSTRAINTS = ROOT / "environment" / "constraints.txt"
PROCESSORS = ("x86_64", "aarch64")
OLDEST_SYSTEM = "manylinux_2_35"  # The glibc of Ubuntu 22.04, and so of Humble and JetPack 6.
NUMPY_OF_THE_SYSTEM = {"3.10": 1, "3.11": 1, "3.12": 1, "3.13": 2, "3.14": 2}  # By the Python of each system.

SETUP = ConfigParser()
SETUP.read(ROOT / "setup.cfg")
REQUIRED = SETUP["options"]["install_requires"]
EXTRAS = {name: text for name, text in SETUP["options.extras_require"].items() if name != "test"}


def specifier(requirements, name):
    [found] = [each for each in map(Requirement, requirements.strip().splitlines()) if each.name == name]
    return found.specifier


def run_without(modules, code):
    """In a new process, in which importing any of `modules` fails."""
    blocked = f"import sys; sys.modules.update(dict.fromkeys({modules!r}))"
    return subprocess.check_output([sys.executable, "-c", f"{blocked}\n{code}"], text=True)


def resolve(python, processor):
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--only-binary=:all:", "--constraint", CONSTRAINTS]
    command += ["--python-version", python, "--python-platform", f"{processor}-{OLDEST_SYSTEM}"]
    return subprocess.run(command, input="\n".join([REQUIRED, *EXTRAS.values()]), capture_output=True, text=True)


@pytest.mark.skipif(not os.environ.get("CI"), reason="asks the package index; set CI to run it")
def test_every_dependency_has_a_wheel_for_each_python_and_processor():
    systems = [(python, processor) for python in NUMPY_OF_THE_SYSTEM for processor in PROCESSORS]
    with ThreadPoolExecutor(len(systems)) as pool:  # They mostly wait for the index.
        results = list(pool.map(lambda system: resolve(*system), systems))
    for (python, processor), result in zip(systems, results, strict=True):
        assert result.returncode == 0, f"Python {python} on {processor}: {result.stderr}"
        numpy_major = re.search(r"^numpy==(\d+)", result.stdout, re.MULTILINE)[1]
        assert int(numpy_major) == NUMPY_OF_THE_SYSTEM[python]


@pytest.mark.parametrize("version", ["6.2", "6.5.0", "7.4.4"])
def test_pip_replaces_the_systems_coverage_beside_which_numba_fails(version):
    assert version not in specifier(REQUIRED, "coverage")


def test_pip_replaces_humbles_packaging_beside_which_torchs_setuptools_fails():
    assert "21.3" not in specifier(EXTRAS["learned"], "packaging")


def test_rosdep_installs_the_venv_module():
    assert "python3-venv" in [each.text for each in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")]


def test_the_pytest_that_gtsam_brings_can_be_removed_as_the_install_page_says():
    assert "pip uninstall -y pytest" in (ROOT / "docs" / "install.md").read_text()
    assert run_without(["pytest", "_pytest"], "import gtsam, loop_closure_ros.pipeline; print('ok')") == "ok\n"


def test_the_launch_files_need_nothing_from_the_virtual_environment():
    """`ros2 launch` runs on the system's Python."""
    imports = re.findall(r"^from loop_closure_ros.*", "".join(map(Path.read_text, ROOT.glob("launch/*.py"))), re.M)
    assert imports
    assert run_without(["numpy", "cv2", "numba", "gtsam"], "\n".join([*imports, "print('ok')"])) == "ok\n"
