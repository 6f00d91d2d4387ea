from dataclasses import fields, is_dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from rclpy.serialization import deserialize_message, serialize_message
from support.cameras import CAMERAS

from loop_closure_ros.errors import InputError
from loop_closure_ros.geometry.poses import exp
from loop_closure_ros.nodes.conversion import graph, keyframes, loops
from loop_closure_ros.nodes.conversion.basics import estimate_to_msg
from loop_closure_ros.records.edges import Culled, Edge, EdgeKind, GraphChange, StepKind
from loop_closure_ros.records.keyframes import Features, Keyframe, KeyframeId, KeyframePose, Lag, Unit, View
from loop_closure_ros.records.loops import (
    Candidate,
    Evidence,
    Kind,
    LoopCandidates,
    LoopConstraint,
    Match,
    Prior,
    Rejection,
    SetupErrors,
    Verdict,
)
from loop_closure_ros.simulation.recording import simulate

ROOT = Path(__file__).parents[2]


def over_the_wire(message):
    return deserialize_message(serialize_message(message), type(message))


def assert_same(got, wanted):
    if is_dataclass(wanted):
        for field in fields(wanted):
            assert_same(getattr(got, field.name), getattr(wanted, field.name))
    elif isinstance(wanted, tuple):
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
    elif isinstance(wanted, np.ndarray):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-12)
    else:
        assert got == wanted


class Maker:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def maybe(self, value):
        return value if self.random.random() < 0.7 else None

    def pose(self):
        return exp(self.random.normal(size=6))

    def camera(self):
        return self.maybe(CAMERAS[self.random.choice(list(CAMERAS))])

    def grey(self):
        return self.random.integers(0, 256, (24, 64), np.uint8)[:, ::2]

    def keyframe_pose(self):
        session, number, frame, stamp = self.random.integers(2**60, size=4).tolist()
        keyframe = KeyframeId("fleet/r1", session, number)
        return KeyframePose(keyframe, frame, stamp, self.maybe(self.pose()), self.pose(), "wheels", "base", frame % 6)

    def keyframe(self):
        return replace(self.images(), others=(self.images(),), lag=Lag(-40_000_000, self.pose()))

    def images(self):
        depth = self.random.choice(np.float32([0, 1.5, np.nan, np.inf]), (24, 32))
        stereo = self.maybe(self.grey()), self.camera(), self.maybe(self.pose())
        return Keyframe(self.keyframe_pose(), self.grey(), self.camera(), self.maybe(depth), *stereo, (self.grey(),))

    def view(self):
        count, floats = self.random.choice([0, 1, 50]), lambda *shape: self.random.random(shape, np.float32)
        descriptors = floats(count, 64) if self.maybe(1) else self.random.integers(0, 256, (count, 32), np.uint8)
        features = Features(floats(count, 2), floats(count), descriptors, self.maybe(floats(count, 2)))
        unit = self.random.choice(list(Unit))
        return View(self.keyframe_pose(), (32, 24), self.camera(), features, unit, self.random.random(6))

    def similarity(self):
        """With its covariance."""
        return self.pose() @ np.diag([1.5, 1.5, 1.5, 1]), self.random.random((7, 7))

    def edge(self):
        ends = self.keyframe_pose().id, self.keyframe_pose().id
        step = self.maybe(self.random.choice(list(StepKind)))
        return Edge(*ends, self.random.choice(list(EdgeKind)), *self.similarity(), step)

    def prior(self):
        return self.maybe(Prior(*self.similarity(), 2.0, bool(self.maybe(1)), bool(self.maybe(1))))

    def verdict(self):
        ends, kind = (self.keyframe_pose(), self.keyframe_pose()), self.random.choice(list(Kind))
        loop = LoopConstraint(*ends, kind, self.pose(), self.random.random((6, 6)), 40, self.random.random())
        match = Match(loop, self.edge(), Evidence(*self.random.random(4)), 2.5, self.prior())
        return Verdict(loop.query.id, (match, match), (Rejection(loop.match.id, "why"),))

    def candidates(self):
        candidate = Candidate(self.view(), 0.3, self.prior(), bool(self.maybe(1)), 3)
        return LoopCandidates(self.view(), (candidate,), SetupErrors(*self.random.random(4)), (self.view(),))

    def change(self):
        culled = Culled(self.keyframe_pose().id, self.keyframe_pose().id)
        return GraphChange((self.keyframe_pose(),), (self.edge(), self.edge()), (self.edge().id,), (culled,))


@pytest.mark.parametrize("seed", range(10))
def test_messages_carry_records_without_loss(seed):
    keyframe, candidates = Maker(seed).keyframe(), Maker(seed).candidates()
    assert_same(keyframes.keyframe_from_msg(over_the_wire(keyframes.keyframe_to_msg(keyframe, False))), keyframe)
    assert_same(loops.candidates_from_msg(over_the_wire(loops.candidates_to_msg(candidates))), candidates)
    verdict, change = Maker(seed).verdict(), Maker(seed).change()
    assert_same(loops.verdict_from_msg(over_the_wire(loops.verdict_to_msg(verdict))), verdict)
    assert_same(graph.change_from_msg(over_the_wire(graph.change_to_msg(change))), change)


@pytest.mark.parametrize("count", [0, 3])
def test_corrected_poses_are_exact(count):
    poses = {KeyframeId("r", 7, number): Maker(number).pose() for number in range(count)}
    got = keyframes.corrected_from_msg(over_the_wire(keyframes.corrected_to_msg(poses)))
    assert_same(tuple(got.items()), tuple(poses.items()))


@pytest.mark.parametrize("preceding", [0, 2])
def test_a_compressed_keyframe_fits_100_kb_even_of_noise(preceding):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    keyframe = Keyframe(Maker(0).keyframe_pose(), noise, CAMERAS["rational_14"], preceding=(noise,) * preceding)
    assert len(serialize_message(keyframes.keyframe_to_msg(keyframe, True))) <= 100_000


def test_compression_keeps_image_and_depth_close():
    image, depth = simulate().pixels(0).image, np.tile(np.linspace(1, 8, 640, dtype=np.float32), (480, 1))
    message = keyframes.keyframe_to_msg(Keyframe(Maker(0).keyframe_pose(), image, depth=depth), True)
    got = keyframes.keyframe_from_msg(over_the_wire(message))
    assert np.abs(got.image.astype(int) - image).mean() < 4
    np.testing.assert_allclose(got.depth, depth, rtol=0.015)


def test_an_unknown_encoding_is_refused():
    message = keyframes.keyframe_to_msg(Maker(0).keyframe(), False)
    message.views[0].image.encoding = "gif"
    with pytest.raises(InputError, match="gif"):
        keyframes.keyframe_from_msg(message)


def test_a_published_covariance_lies_along_the_axes_of_the_map():
    facing_left, sure_but_ahead = exp(np.array([0, 0, 0, 0, 0, np.pi / 2])), np.diag([4.0, 0, 0, 0, 0, 0])
    message = estimate_to_msg(0, "map", facing_left, sure_but_ahead)
    np.testing.assert_allclose(np.reshape(message.pose.covariance, (6, 6)), np.diag([0, 4, 0, 0, 0, 0]), atol=1e-12)


@pytest.mark.parametrize("file", [*ROOT.glob("msg/*.msg"), *ROOT.glob("srv/*.srv")], ids=lambda file: file.name)
def test_every_field_has_a_comment(file):
    lines = ["", *file.read_text().splitlines()]
    for above, line in pairwise(lines):
        if line and line != "---" and "=" not in line.replace("<=", ""):
            assert "#" in line or above.startswith("#"), line
