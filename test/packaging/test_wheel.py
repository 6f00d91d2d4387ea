import os
import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import yaml

ROOT = Path(__file__).parents[2]


def test_a_wheel_from_a_git_url_holds_every_file_and_finds_its_presets_outside_the_checkout(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    for folder in ("loop_closure_ros", "config"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("setup.py", "setup.cfg", "pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / file, source)
    wanted = {str(path.relative_to(source)) for path in source.glob("loop_closure_ros/**/*.*")}
    wanted |= {f"loop_closure_ros/presets/{path.name}" for path in (ROOT / "config").iterdir()}
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index"]
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    subprocess.run([*pip, "--wheel-dir", tmp_path, f"git+{source.as_uri()}"], check=True, capture_output=True)

    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert wanted <= set(wheel.namelist())
        wheel.extractall(installed)
    code = (
        "from loop_closure_ros.parameters.loading import *; print(find_file('learned'), load_config(['stereo']).sensor)"
    )
    environment = {**os.environ, "PYTHONPATH": str(installed)}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True)
    assert output.split() == [str(installed / "loop_closure_ros" / "presets" / "learned.yaml"), "stereo"]


def test_pip_and_colcon_give_one_version():
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == setup["metadata"]["version"]


def test_rviz_is_told_to_show_its_docks():
    window = yaml.safe_load((ROOT / "config" / "loop_closure.rviz").read_text())["Window Geometry"]
    assert window["Hide Left Dock"] is False
    assert window["Hide Right Dock"] is False
    assert window["Width"] > window["Height"] > 0
