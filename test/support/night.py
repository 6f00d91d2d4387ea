"""A night for the simulator."""

from dataclasses import replace

import cv2
import numpy as np

from support.scenes import with_pixels


def at_night(simulation, first=0):
    """The events, with lamps on from the frame `first`: what was darkest is now bright. ORB then matches nothing."""

    def relit(index, pixels):
        if index < first:
            return pixels
        return replace(pixels, image=cv2.convertScaleAbs(pixels.image, alpha=2, beta=-2 * np.median(pixels.image)))

    return with_pixels(simulation, relit)
