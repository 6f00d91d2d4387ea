"""Routes as lists of `T_world_body`, one pose a frame, and where the camera sits on the body."""

import numpy as np

from loop_closure_ros.geometry.poses import Array, Pose, exp, make_pose

BODY_FROM_OPTICAL = make_pose(np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]), (0, 0, 0))


def standing(x: float, y: float, heading: float = 0.0) -> Pose:
    """A body on the floor. The heading is in radians from the x axis."""
    return exp(np.array([x, y, 0, 0, 0, heading]))


def mount(ahead: float = 0.3, height: float = 1.0, pitch: float = 0.17, yaw: float = 0.0) -> Pose:
    """`T_body_camera` of a camera that is turned left by `yaw` and then down by `pitch`, in radians."""
    return standing(ahead, 0, yaw) @ exp(np.array([0, 0, height, 0, pitch, 0])) @ BODY_FROM_OPTICAL


def line(start: tuple[float, float, float], end: tuple[float, float, float], frames: int) -> list[Pose]:
    """Even steps between two of (x, y, heading), both included."""
    return [standing(*step) for step in np.linspace(start, end, frames)]


def there_and_back(ahead: list[Pose], back: list[Pose], turn_frames: int = 15) -> list[Pose]:
    """Along `ahead`, a half turn on the spot, and then along `back` from its end to its start."""
    turning = [ahead[-1] @ standing(0, 0, np.pi * step / turn_frames) for step in range(1, turn_frames)]
    return [*ahead, *turning, *(pose @ standing(0, 0, np.pi) for pose in reversed(back))]


def laps(
    count: float = 2,
    frames_per_lap: int = 140,
    offset: float = 0.25,
    start: float = 0.0,
    radii: tuple[float, float] = (4.6, 3.1),
) -> list[Pose]:
    """Anticlockwise laps of an ellipse, begun at the share `start` of a lap.

    Each lap swings in and out by `offset` metres against the last, and no two take a frame at the same spot.
    """
    turns = start + np.arange(round(count * frames_per_lap)) / (frames_per_lap + 0.37)

    def position(turn: Array) -> Array:
        swing = offset / 2 * np.sin(5 * np.pi * turn)
        return (radii[0] + swing) * np.cos(2 * np.pi * turn) + 1j * (radii[1] + swing) * np.sin(2 * np.pi * turn)

    spots = position(turns)
    headings = np.angle(position(turns + 1e-6) - spots)
    return [standing(spot.real, spot.imag, heading) for spot, heading in zip(spots, headings, strict=True)]
