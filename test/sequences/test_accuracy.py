"""The default configuration on the real recordings."""

import shutil

import pytest

from loop_closure_ros.cli.main import main

# Sequence, sensor, least recall; then the most for the worst metric loop (metres, degrees) and the trajectory error.
CASES = [
    ("kitti00", "mono", 100, (2.0, 3, 2.0)),
    ("tum_desk", "mono", 99, (0.15, 6, 0.05)),
    ("tum_desk", "rgbd", 99, (0.15, 6, 0.022)),
    ("euroc_v101", "mono", 97.6, (0.3, 5, 0.045)),
    ("euroc_v101", "stereo", 97.6, (0.3, 5, 0.04)),
    ("office_loop", "mono", 97.7, None),
    ("gardens_day", "mono", 93, None),
    ("gardens_night", "mono", 44, None),
    ("lip6_outdoor", "mono", 98, None),
    ("drone_village", "mono", 99.5, None),
    ("duplicates", "mono", 85, None),
]


@pytest.fixture
def scored(data, score, tmp_path):
    def run(sequence, *parameters):
        assert main(["run", str(data / sequence), "-o", str(tmp_path), *(f"-p{each}" for each in parameters)]) == 0
        return score(sequence, tmp_path)

    return run


@pytest.mark.parametrize(("sequence", "sensor", "recall", "most"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_every_frame_a_keyframe(scored, sequence, sensor, recall, most):
    figures = scored(sequence, "keyframes.keep_all:=true", f"sensor:={sensor}")
    assert figures["false"] == 0
    assert figures["recall"] >= recall
    if most:
        assert figures["metric"] >= 0.7 * figures["loops"]
        for name, limit in zip(("worst_m", "worst_deg", "ate_m"), most, strict=True):
            assert figures[name] <= limit, name


@pytest.mark.parametrize(("sequence", "most"), [("kitti00", 2.0), ("tum_desk", 0.03), ("euroc_v101", 0.045)])
def test_no_override_at_all(scored, sequence, most):
    figures = scored(sequence)
    assert figures["false"] == 0
    assert figures["ate_m"] <= most


@pytest.mark.parametrize(
    ("sequence", "left_out", "odometry", "recall"),
    [
        ("euroc_v101", ("odometry.txt", "sensor.yaml", "camera.yaml"), None, 95),
        ("courthouse", ("camera.yaml",), None, 89),
        ("courthouse", (), "odometry/courthouse/simulated.txt", 89),
    ],
    ids=["euroc_v101-images", "courthouse-images", "courthouse-odometry"],
)
def test_with_less_or_more_than_the_recording_holds(data, score, tmp_path, sequence, left_out, odometry, recall):
    source = shutil.copytree(data / sequence, tmp_path / "input", ignore=shutil.ignore_patterns("truth", *left_out))
    options = ["--odometry", str(data / odometry)] if odometry else []
    assert main(["run", str(source), "-o", str(tmp_path / "out"), "-pkeyframes.keep_all:=true", *options]) == 0
    figures = score(sequence, tmp_path / "out")
    assert figures["false"] == 0
    assert figures["recall"] >= recall
