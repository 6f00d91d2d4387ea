import shutil

import cv2
import pytest


@pytest.fixture(scope="session")
def weights(data):
    """The folder with the published checkpoints of ALIKED and EdgePoint2."""
    return data.parent / "weights"


@pytest.fixture(scope="session")
def torch_home(weights, tmp_path_factory):
    home = tmp_path_factory.mktemp("torch")
    shutil.copytree(weights, home / "hub" / "checkpoints", copy_function=shutil.copyfile)
    return home


@pytest.fixture(autouse=True)
def downloaded(torch_home, monkeypatch):
    """Torch's cache as it is after the first use."""
    monkeypatch.setenv("TORCH_HOME", str(torch_home))


@pytest.fixture(scope="session")
def garden(data):
    """Reads a frame of the garden: 0 to 199 by day, and the same path from 200 on by night."""
    return lambda frame: cv2.imread(str(data / "gardens_night" / f"{frame:04}.jpg"), cv2.IMREAD_GRAYSCALE)
