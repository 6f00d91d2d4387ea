import numpy as np
import pytest

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import exp, from_row
from loop_closure_ros.recordings.files.trajectories import read_trajectory, write_trajectory

STAMPS = [1_403_715_273_262_142_976, 1_403_715_273_312_143_104]
POSES = [from_row([1.5, -2, 0.25, 0, 0, 0.6, 0.8]), from_row([1.75, -2, 0.25, 0, 0.28, 0, 0.96])]
TUM = "1403715273.262142976 1.5 -2 0.25 0 0 0.6 0.8\n1403715273.312143104 1.75 -2 0.25 0 0.28 0 0.96\n"
CSV = TUM.replace(" ", ",")
HEADER = "timestamp,tx,ty,tz,qx,qy,qz,qw"
QW_FIRST = "1403715273262142976,1.5,-2,0.25,0.8,0,0,0.6\n1403715273312143104,1.75,-2,0.25,0.96,0,0.28,0\n"
EUROC_HEADER = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "poses.txt").write_bytes(text.encode())
        return read_trajectory(tmp_path / "poses.txt")

    return read


def each_line(text, form):
    return "".join(form.format(line) + "\n" for line in text.splitlines())


FORMS = {
    "tum": TUM,
    "comments": "# ground truth\n# timestamp tx ty tz qx qy qz qw\n\n" + each_line(TUM, "{}  # checked"),
    "words before the names": "# columns: timestamp tx ty tz qx qy qz qw\n" + TUM,
    "notepad": "\ufeff" + TUM.replace("\n", "\r\n").rstrip(),
    "tabs": TUM.replace(" ", "\t"),
    "unsorted": "".join(reversed(TUM.splitlines(True))),
    "nanoseconds": TUM.replace("273.", "273"),
    "csv": CSV,
    "title and empty rows": f"Run 3,,,\n,,,\n{HEADER}\n{CSV},,,\n",
    "semicolons and decimal commas": TUM.replace(" ", ";").replace(".", ","),
    "spaces and decimal commas": TUM.replace(".", ","),
    "quoted": each_line(CSV.replace(",", '","'), '"{}"'),
    "index column": f",{HEADER}\n" + each_line(CSV, "7,{}"),
    "notes in some rows": f"id,{HEADER},note\n" + each_line(CSV, "7,{},").rstrip() + "turned",
    "joined files": each_line(CSV, HEADER + "\n{}"),
    "euroc": EUROC_HEADER + QW_FIRST,
    "euroc without a header": each_line(QW_FIRST, "{},0.1,0.2,0.3"),
    "named columns": "time [ns],x,y,z,qw,qx,qy,qz\n" + QW_FIRST,
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(read, form):
    stamps, poses = read(FORMS[form])
    assert stamps == STAMPS
    np.testing.assert_allclose(poses, POSES, atol=1e-12)


def test_kitti_rows_have_no_stamps(read):
    stamps, poses = read("".join(" ".join(f"{value:.6e}" for value in pose[:3].flat) + "\n" for pose in POSES))
    assert stamps is None
    np.testing.assert_allclose(poses, POSES, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "holds no row"),
        (HEADER, "holds no row"),
        (QW_FIRST, "line 1: qw may be first or last"),
        (TUM.replace(" 0.96", ""), "line 2: 7 values are too few"),
        (TUM.replace("0.96", "0.96 1"), "line 2: 9 values, where the first row has 8"),
        (TUM.replace("1.75", "n/a"), "line 2: 'n/a' is not a number"),
        (TUM.replace("1.5", "nan"), "line 1: .* not finite"),
        (TUM.replace("0.6 0.8", "0 0"), "line 1: the quaternion"),
        (CSV.replace("1403715273.262142976", "#DIV/0!"), "line 1: .* has no time stamp"),
        (CSV.replace("1403715273.312143104", "#N/A"), "line 2: .* has no time stamp"),
        ("-" + TUM, "line 1: .* out of range"),
        ("1 2 3 4 5 6 7 8 9 10 11 12", "line 1: the row holds no rotation"),
    ],
)
def test_a_bad_file_is_refused_by_line(read, text, words):
    with pytest.raises(InputError, match=rf"poses\.txt.*{words}"):
        read(text)


def test_what_is_written_reads_back_to_the_nanosecond(tmp_path):
    random = np.random.default_rng(0)
    stamps = sorted(random.integers(10**18, 2 * 10**18, 50).tolist())
    poses = [exp(random.normal(size=6) * 3) for _ in stamps]
    write_trajectory(tmp_path / "poses.txt", stamps, poses)
    found = read_trajectory(tmp_path / "poses.txt")
    assert found.stamps == stamps
    np.testing.assert_allclose(found.poses, poses, atol=1e-8)
