"""Buildings that repeat themselves, and routes through them."""

from itertools import pairwise

import numpy as np

from loop_closure_ros.simulation.buildings import box, wall
from loop_closure_ros.simulation.routes import standing
from loop_closure_ros.simulation.scene import Scene

STRIDE, TURN = 0.33, 0.22  # Metres and radians from frame to frame.


def via(*spots):
    """Straight from spot to spot, with a turn on each."""
    route = []
    heading = None
    for start, end in pairwise(np.array(spots, float)):
        bearing = np.angle(complex(*(end - start)))
        if heading is not None:
            turn = np.angle(np.exp(1j * (bearing - heading)))
            shares = np.linspace(0, 1, 1 + int(np.ceil(abs(turn) / TURN)))[1:-1]
            route += [standing(*start, heading + share * turn) for share in shares]
        frames = 1 + int(np.ceil(np.linalg.norm(end - start) / STRIDE))
        route += [standing(*spot, bearing) for spot in np.linspace(start, end, frames)]
        heading = bearing
    return route


def warehouse(random, aisles, length, unique):
    """Equal racks, on whose shelves the share `unique` differs. The route takes each aisle, and the first again."""
    pitch = random.uniform(2.8, 3.4)
    texture = int(random.integers(2, 1000))
    panels = box((-4, -2.5, 0), (length + 4, pitch * aisles, 4), seed=texture + 1)
    for rack in range(aisles + 1):
        y = pitch * (rack - 0.5)
        panels += box((0, y - 0.5, -0.1), (length, y + 0.5, 3), seed=texture)[:4]
        for x, side in np.argwhere(random.random((length, 2)) < unique):
            face = y + 0.51 * (2 * side - 1)
            panels.append(wall((x, face), (x + 1, face), int(random.integers(1 << 30)), (0, 1.5)))
    spots = []
    for aisle in range(aisles):
        ends = [(-1.5, pitch * aisle), (length + 1.5, pitch * aisle)]
        spots += ends[::-1] if aisle % 2 else ends
    home = [(-1.5, 0)] if aisles % 2 == 0 else [(length + 1.5, 0), (-1.5, 0)]
    again = [(length, 0)] if aisles % 2 == 0 else [(-1.5, pitch), (length, pitch)]
    return Scene(panels), via(*spots, *home, *again)


def hotel(random, length, unique):
    """A ring of corridors with the same door every few metres. The route takes it one and a half times."""
    width = random.uniform(5, 7)
    spacing = random.uniform(2.5, 4)
    texture = int(random.integers(2, 1000))
    panels = box((-1.3, -1.3, 0), (length + 1.3, width + 1.3, 2.6), texture, contrast=0.15 + 0.6 * unique)
    panels += box((1.3, 1.3, -0.1), (length - 1.3, width - 1.3, 2.7), texture + 1, contrast=0.15 + 0.6 * unique)[:4]
    for x in np.arange(1.5, length - 2.5, spacing):
        for y in (-1.28, 1.28, width - 1.28, width + 1.28):
            panels.append(wall((x, y), (x + 1.1, y), texture + 2, (0, 2.1)))
    corners = [(0, 0), (length, 0), (length, width), (0, width)]
    return Scene(panels), via(*corners, *corners[:3])
