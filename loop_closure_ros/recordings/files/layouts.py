"""Where the images of a folder are: plain, or laid out as TUM RGB-D, EuRoC or KITTI odometry."""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

from loop_closure_ros.errors import InputError
from loop_closure_ros.pixels import IMAGE_SUFFIXES, VIDEO_SUFFIXES, read_grey
from loop_closure_ros.recordings.calibration import read_calibration, read_kitti_calibration
from loop_closure_ros.recordings.files.tables import MAX_STAMP, read_table, stamp_unit
from loop_closure_ros.recordings.frames import Source
from loop_closure_ros.recordings.rig import Calibration, Size
from loop_closure_ros.records.inputs import NANOSECONDS

TUM_DEPTH_SCALE = 5000.0
YEAR_2001 = 10**9 * NANOSECONDS  # A smaller number in a file's name counts frames.


@dataclass(frozen=True)
class Images:
    files: list[Path] = field(default_factory=list)
    stamps: list[int] | None = None

    def size(self) -> Size:
        """That of the first image that can be read."""
        faults = []
        for file in self.files:
            try:
                height, width = grey_source(file).read().shape
                return width, height
            except InputError as error:
                faults.append(str(error))
        raise InputError(f"no image of {self.files[0].parent} could be used: {faults[0]}")


@dataclass(frozen=True)
class Layout:
    images: Images
    depth: Images = Images()
    right: Images = Images()
    calibration: Calibration = field(default_factory=Calibration)


def find_layout(folder: Path) -> Layout:
    if (folder / "rgb.txt").is_file():
        depth = _listed(folder / "depth.txt", folder) if (folder / "depth.txt").is_file() else Images()
        return Layout(_listed(folder / "rgb.txt", folder), depth, calibration=Calibration(depth_scale=TUM_DEPTH_SCALE))
    for left in (folder / "mav0" / "cam0", folder / "cam0", folder):
        if (left / "data.csv").is_file() and (left / "data").is_dir():
            return _euroc(left, None if left == folder else left.with_name("cam1"))
    for number in (0, 2):
        if (folder / f"image_{number}").is_dir():
            return _kitti(folder, number)
    return Layout(_plain(folder, folder / "times.txt"))


def grey_source(file: Path) -> Source:
    return Source(str(file), lambda: read_grey(file))


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """Sorts 2.jpg before 10.jpg."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def visible_files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """The files of these kinds, in natural order. A broken link keeps its place."""
    files = (file for file in folder.iterdir() if file.name.lower().endswith(suffixes) and file.name[0] != ".")
    return sorted((file for file in files if file.is_file() or not file.exists()), key=natural_order)


def _euroc(left: Path, right: Path | None) -> Layout:
    def camera(folder: Path) -> tuple[Images, Calibration]:
        sensor = folder / "sensor.yaml"
        calibration = read_calibration(sensor) if sensor.is_file() else Calibration()
        return _listed(folder / "data.csv", folder / "data", unit=1), calibration

    images, calibration = camera(left)
    if not right or not (right / "data.csv").is_file():
        return Layout(images, calibration=calibration)
    right_images, right_calibration = camera(right)
    return Layout(images, right=right_images, calibration=calibration.with_right(right_calibration))


def _kitti(folder: Path, number: int) -> Layout:
    layout = Layout(_plain(folder / f"image_{number}", folder / "times.txt"))
    right = folder / f"image_{number + 1}"
    if right.is_dir():
        names = [file.name for file in layout.images.files]
        layout = replace(layout, right=Images([right / name for name in names], layout.images.stamps))
    file = folder / "calib.txt"
    if file.is_file():
        layout = replace(layout, calibration=read_kitti_calibration(file, layout.images.size(), number))
    return layout


def _listed(path: Path, folder: Path, unit: int | None = None) -> Images:
    """A list of `stamp file` rows, or `file stamp` rows."""
    table = read_table(path)
    files = []
    stamp_column = 0
    for line, cells in table.rows():
        last = next((i for i, cell in enumerate(cells) if cell.lower().endswith(IMAGE_SUFFIXES)), None)
        if last is None:
            raise table.fault(line, f"expected a time stamp and an image file, not '{' '.join(cells)[:120]}'")
        stamp_column = int(last == 0)
        name = " ".join(cells[1 : last + 1]) if table.delimiter == " " and last else cells[last]
        files.append(folder / name.replace("\\", "/"))
    if not any(file.is_file() for file in files):
        raise InputError(f"none of the images that {path} lists is there; the first would be {files[0]}")
    return Images(files, table.stamps(stamp_column, unit))


def _plain(folder: Path, times: Path) -> Images:
    files = visible_files(folder, IMAGE_SUFFIXES)
    if not files:
        videos = visible_files(folder, VIDEO_SUFFIXES)
        if videos:
            raise InputError(f"{folder} holds no images; to read a video, name it, such as {videos[0]}")
        inner = [child.name for child in sorted(folder.iterdir()) if child.is_dir()]
        hint = f"; its subfolders ({', '.join(inner[:8])}) are not searched" if inner else ""
        raise InputError(f"{folder} holds no images, no bag and no TUM, EuRoC or KITTI recording{hint}")
    if times.is_file():
        stamps = read_table(times).stamps()
        return Images(files, stamps if len(stamps) == len(files) else _numbered(files, stamps, times))
    return _stamped_by_name(files) or Images(files)


def _numbered(files: list[Path], stamps: list[int], times: Path) -> list[int]:
    """An excerpt of a sequence: each file's name is its row."""
    if not all(file.stem.isdecimal() and int(file.stem) < len(stamps) for file in files):
        raise InputError(f"{times} has {len(stamps)} time stamps for {len(files)} images")
    return [stamps[int(file.stem)] for file in files]


def _stamped_by_name(files: list[Path]) -> Images | None:
    if not all(re.fullmatch(r"\d+(\.\d+)?", file.stem) for file in files):
        return None
    unit = stamp_unit(Decimal(files[0].stem))
    named = sorted((round(Decimal(file.stem) * unit), file) for file in files)
    if named[-1][0] >= MAX_STAMP or (named[0][0] < YEAR_2001 and not any("." in file.stem for file in files)):
        return None
    return Images([file for _, file in named], [stamp for stamp, _ in named])
