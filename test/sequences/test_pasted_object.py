"""A photograph that is pasted into two places of a real office.

OBJECT_SEEDS=0:40 runs more of them.
"""

import os

import cv2
import numpy as np
import pytest

from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline

SEEDS = range(*map(int, os.environ.get("OBJECT_SEEDS", "0:3").split(":")))
LAP = 40  # Frames.
SHOWN = 4  # Frames, at each place.


def pasted(image, thing, corner):
    image = image.copy()
    x, y = corner
    image[y : y + thing.shape[0], x : x + thing.shape[1]] = thing
    return image


@pytest.mark.parametrize("seed", SEEDS)
def test_an_object_over_a_quarter_of_the_view_closes_no_loop(data, seed):
    random = np.random.default_rng(seed)
    images = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in sorted((data / "office_loop").glob("*.jpg"))]
    half = np.array(images[0].shape[::-1]) // 2
    photograph = cv2.imread(str(random.choice(sorted((data / "photos").glob("*.jpg")))), cv2.IMREAD_GRAYSCALE)
    thing = cv2.resize(photograph, half.tolist(), interpolation=cv2.INTER_AREA)

    first = int(random.integers(2, 12))
    second = first + LAP + int(random.integers(10, 28))
    for start in (first, second):
        corner = random.integers(0, half - 40)
        stride = random.integers(0, 13, 2) * random.integers(2)  # Half of them stand still in the image.
        for step in range(SHOWN):
            images[start + step] = pasted(images[start + step], thing, corner + step * stride)

    with Pipeline(load_config(overrides=["keyframes.keep_all:=true"])) as pipeline:
        for index, image in enumerate(images):
            pipeline.add_image(image, float(index))
        pipeline.finish()
    pairs = [(loop.query.frame, loop.match.frame) for loop in pipeline.loops]
    assert not [
        (query, match) for query, match in pairs if query - second in range(SHOWN) and match - first in range(SHOWN)
    ]
    assert len(pairs) >= 30
