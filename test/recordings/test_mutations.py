"""10,000 seeded mutations of a robot's messages, through all four stages.

Each changes one field to another value of its wire type, so every message is one that DDS or a bag could deliver.
"""

from collections import Counter
from dataclasses import is_dataclass, replace
from functools import cache
from itertools import count

import numpy as np
import pytest
from support.bags import DEPTH_ENCODINGS, IMAGE_ENCODINGS, messages_of
from support.scenes import LAP, SENSORS, small

from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.recordings.bags.events import BagCamera, BagEvents
from loop_closure_ros.recordings.bags.storage import message_types
from loop_closure_ros.recordings.bags.writer import make_message
from loop_closure_ros.recordings.messages.cameras import CameraMessages
from loop_closure_ros.recordings.messages.images import ENCODINGS
from loop_closure_ros.recordings.messages.survey import Topic
from loop_closure_ros.recordings.messages.topics import Topics
from loop_closure_ros.recordings.rig import LENS_MODELS
from loop_closure_ros.records.loops import Kind
from loop_closure_ros.warning_log import WarningLog

RUNS, MUTATIONS = 10, 1000
FLOATS = [0.0, -0.0, np.nan, np.inf, -np.inf, 5e-324, 1e-30, 1e-6, 1.0, -1.0, 1e3, 1e7, -1e7, 1e30, 1.7e308]
FACTORS = [-1, 0.01, 0.5, 0.99, 1.01, 2, 100]
TEXTS = ["", "/", " ", "é\n", "x" * 5000, "odom", "base_link", "camera_optical"]
TEXTS_BY_FIELD = {
    "encoding": list(ENCODINGS),
    "format": ["jpeg", "png", "bayer_rggb8; png compressed", "32FC1; compressedDepth", "16UC1; compressedDepth rvl"],
    "distortion_model": list(LENS_MODELS),
}
UNREAD = ("twist",)
HEADER_WEIGHT = 0.2  # A bad stamp or frame often starts a session, and too many of those would hide the rest.


def mutated(message, random):
    """A copy with one leaf changed."""
    if isinstance(message, list):
        index = random.integers(len(message))
        return [mutated(item, random) if k == index else item for k, item in enumerate(message)]
    fields = [field for field in message_types(False).fielddefs[message.__msgtype__][1] if field[0] not in UNREAD]
    weights = np.array([HEADER_WEIGHT if name in ("header", "covariance") else 1 for name, _ in fields])
    name, (_, kind) = fields[random.choice(len(fields), p=weights / weights.sum())]
    value = getattr(message, name)
    if is_dataclass(value) or isinstance(value, list):
        value = mutated(value, random)
    elif isinstance(value, np.ndarray):
        value = mutated_bytes(value, random) if value.dtype == np.uint8 else mutated_floats(value, name == "d", random)
    elif isinstance(value, str):
        value = str(random.choice(TEXTS_BY_FIELD.get(name, TEXTS) if random.random() < 0.7 else TEXTS))
    elif kind[0] == "bool":
        value = not value
    elif kind[0].startswith("float"):
        value = mutated_float(value, random)
    else:
        limits = np.iinfo(kind[0])
        choices = [0, 1, 2, 33, value - 1, value + 1, value // 2, 2 * value, 16384, limits.min, limits.max]
        value = int(np.clip(random.choice(choices), limits.min, limits.max))
    return replace(message, **{name: value})


def mutated_float(value, random):
    return float(random.choice(FLOATS)) if random.random() < 0.5 else float(value) * float(random.choice(FACTORS))


def mutated_floats(values, resizable, random):
    values = np.resize(values, random.integers(16)) if resizable and random.random() < 0.4 else values.copy()
    if len(values):
        index = random.integers(len(values))
        values[index] = mutated_float(values[index], random)
    return values * (random.random() > 0.05) if np.isfinite(values).all() else values


def mutated_bytes(data, random):
    data, how = data.copy(), random.integers(5)
    start, end = sorted(random.integers(len(data), size=2))
    if how == 0:
        return data[: random.choice([0, 1, 11, 13, start])]
    if how == 1:
        return np.concatenate([data, data[:start]])
    if how == 2:
        data[start:end] = random.choice([0, 1, 127, 255])
    else:
        part = data[start:end] if how == 3 else data[random.integers(40) :][:4]  # Among a file's header.
        part[:] = random.integers(256, size=len(part))
    return data


@cache
def lap(sensor):
    """The static transforms, and each frame's messages in the encodings taken in turn. Odometry is exact."""
    simulation = small(**SENSORS[sensor])
    simulation = replace(simulation, stamps=simulation.stamps[:LAP], odometry=simulation.truth)
    frames = {stamp: [] for stamp in simulation.stamps}
    static = []
    for topic, kind, stamp, message in messages_of(simulation.events()):
        turn, header = simulation.stamps.index(stamp), getattr(message, "header", None)
        if topic == "depth":
            encode = list(DEPTH_ENCODINGS.values())[turn % len(DEPTH_ENCODINGS)]
            message = replace(encode(message.data.view(np.float32).reshape(240, 320)), header=header)
        elif topic.endswith("image"):
            encode = list(IMAGE_ENCODINGS.values())[turn % len(IMAGE_ENCODINGS)]
            message = replace(encode(np.dstack([message.data.reshape(240, 320)] * 3)), header=header)
        (frames[stamp] if header else static).append((Topic(topic, kind), message))
    return static[-1], list(frames.values())


def stream(sensor, odometry_share, random):
    """Laps until MUTATIONS are made. Half the images stay whole, since a refused one hides its companions."""
    (tree, mounts), frames = lap(sensor)
    left = MUTATIONS
    for step in count():
        time = make_message("builtin_interfaces/msg/Time", sec=1_700_000_000 + step, nanosec=0)
        yield tree, mutated(mounts, random) if random.random() < 0.05 else mounts
        for topic, message in frames[step % LAP]:
            message = replace(message, header=replace(message.header, stamp=time))
            if random.random() < {"image": 0.5, "odom": odometry_share}.get(topic.name, 0.9):
                message, left = mutated(message, random), left - 1
            yield topic, message
            if not left:
                return


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(RUNS))
def test_no_mutation_crashes_a_stage_or_gives_a_constraint_that_is_not_finite(seed):
    sensor = ("rgbd", "unrectified", "rgbd", "mono", "rgbd")[seed % 5]
    odometry_share = (0.9, 0.2)[seed % 2]  # The first makes many short sessions, and the second a few long ones.
    topics = Topics(depth="depth" * (sensor == "rgbd"), right="right/image" * (sensor == "unrectified"))
    warnings = WarningLog(refused := Counter())
    reader = BagEvents([BagCamera(topics, CameraMessages(topics, warnings), warnings)], warnings)
    with Pipeline(load_config([], ["keyframes.keep_all:=true", "features.count:=400"])) as pipeline:
        loops = pipeline.run(reader.convert(stream(sensor, odometry_share, np.random.default_rng(seed))))
        assert np.isfinite(pipeline.trajectory()[1]).all()
    for loop in loops:
        assert np.isfinite([*loop.T_match_query.flat, *loop.covariance.flat, loop.score]).all()
    assert min(refused["bad calibration"], refused["bad odometry"], pipeline.counts["camera"]["refused images"]) > 3
    assert any(loop.kind is Kind.METRIC for loop in loops), "the mutations no longer reach the later stages"
