from pathlib import Path

import pytest

from loop_closure_ros.nodes.common import transport


@pytest.fixture
def unconfigured(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(transport, "MIN_FREE_BYTES", 0)
    for name in (*transport.PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS", "SKIP_DEFAULT_XML_FILE"):
        monkeypatch.delenv(name, raising=False)
    [profile] = transport.transport_environment().values()
    assert Path(profile).is_file()


@pytest.mark.parametrize("name", [*transport.PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS"])
def test_the_users_own_settings_win(unconfigured, monkeypatch, name):
    monkeypatch.setenv(name, "mine")
    assert transport.transport_environment() == {}


def test_a_profile_in_the_working_folder_wins(unconfigured):
    Path("DEFAULT_FASTRTPS_PROFILES.xml").touch()
    assert transport.transport_environment() == {}


def test_scarce_shared_memory_is_left_alone(unconfigured, monkeypatch):
    monkeypatch.setattr(transport, "MIN_FREE_BYTES", 1 << 60)
    assert transport.transport_environment() == {}


@pytest.mark.parametrize(("rclpy", "prefix"), [("3.3.14", "FASTRTPS_"), ("7.1.6", "FASTRTPS_"), ("9.1.2", "FASTDDS_")])
def test_the_profile_goes_into_the_variable_that_the_distribution_reads(unconfigured, monkeypatch, rclpy, prefix):
    monkeypatch.setattr(transport, "version", lambda package: rclpy)
    assert list(transport.transport_environment()) == [f"{prefix}DEFAULT_PROFILES_FILE"]
