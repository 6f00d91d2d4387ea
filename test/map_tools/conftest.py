import shutil

import pytest
from sites import drive, mapped


@pytest.fixture(scope="session")
def maps(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.fixture(scope="session")
def first(maps):
    """0.6 laps with one camera."""
    mapped(maps / "first.db", drive(0, 0.6))
    return maps / "first.db"


@pytest.fixture(scope="session")
def second(maps):
    """Made apart from the first on the next day. It shares a fifth of a lap with that."""
    mapped(maps / "second.db", drive(1, 0.5, start=1.4))
    return maps / "second.db"


@pytest.fixture(scope="session")
def both(maps, first):
    """The first, resumed by the drive of the second."""
    shutil.copy(first, maps / "both.db")
    mapped(maps / "both.db", drive(1, 0.5, start=1.4))
    return maps / "both.db"
