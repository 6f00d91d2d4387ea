"""The default configuration beside odometry that real systems have estimated."""

import pytest

from loop_closure_ros.cli.main import main

# Sequence, odometry, sensor, and the most for the trajectory error in metres.
CASES = [
    ("tum_desk", "opencv_rgbd", "rgbd", 0.028),
    ("tum_desk", "opencv_rgbd", "mono", 0.05),
    ("euroc_v101", "vins_mono", "stereo", 0.025),
    ("euroc_v101", "vio_bad_start", "stereo", 0.04),
    ("kitti00", "aloam", "mono", 1.2),
]


@pytest.mark.parametrize(("sequence", "odometry", "sensor", "most"), CASES)
def test_real_odometry_is_corrected(data, score, tmp_path, sequence, odometry, sensor, most):
    file = data / "odometry" / sequence / f"{odometry}.txt"
    assert main(["run", str(data / sequence), "-o", str(tmp_path), "--odometry", str(file), f"-psensor:={sensor}"]) == 0
    figures = score(sequence, tmp_path)
    assert figures["false"] == 0
    assert figures["loops"] >= 20
    assert figures["ate_m"] <= most
