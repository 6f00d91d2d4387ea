"""Which of a session's keyframes are still in view. A match with one of those is no loop."""

from collections import deque

MAX_ZOOM = 2.0
MAX_SHIFT = 0.7  # Of the image's side.
MAX_KEYFRAMES = 100_000


class Recency:
    """Chains the similarity transforms between consecutive images, which needs no calibration."""

    def __init__(self) -> None:
        self._chain: deque[tuple[int, complex, complex]] = deque(maxlen=MAX_KEYFRAMES)

    @property
    def oldest_in_view(self) -> int:
        return self._chain[0][0]

    def restart(self, number: int) -> None:
        """Nothing ties this keyframe to those before it."""
        self._chain.clear()
        self._chain.append((number, 1 + 0j, 0j))

    def advance(self, number: int, zoom: complex, shift: complex) -> None:
        """Take the transform from the image before, about the centres of the images."""
        _, zoom_before, shift_before = self._chain[-1]
        zoom, shift = zoom * zoom_before, zoom * shift_before + shift
        self._chain.append((number, zoom, shift))
        while True:
            _, old_zoom, old_shift = self._chain[0]
            zoom_since = zoom / old_zoom
            shift_since = shift - zoom_since * old_shift
            if 1 / MAX_ZOOM < abs(zoom_since) < MAX_ZOOM and abs(shift_since) < MAX_SHIFT:
                break
            self._chain.popleft()
        if not 1e-6 < abs(zoom) < 1e6:  # Driving ahead zooms without end.
            self._chain = deque(
                ((each, a / old_zoom, b - a / old_zoom * old_shift) for each, a, b in self._chain), MAX_KEYFRAMES
            )
