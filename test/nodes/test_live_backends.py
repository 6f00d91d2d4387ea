import shutil

import pytest
from support.ros import EVERY_FRAME, drive

from loop_closure_ros.nodes.common import channels
from loop_closure_ros.nodes.conversion.loops import constraint_from_msg
from loop_closure_ros.parameters.loading import load_config
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.places.registry import built_in_names

pytest.importorskip("kornia.feature.aliked", reason="needs the extra `learned` and Python 3.11")

CLASSICAL = [name for name in built_in_names() if name != "dinov2"]


def ends(loop):
    return loop.query.stamp, loop.match.stamp, loop.kind


@pytest.mark.parametrize(
    "choice",
    [[f"backend:={'+'.join(CLASSICAL)}"], ["backend:=dinov2", "features.type:=aliked", "aliked.pixels:=60000"]],
    ids=["classical", "learned"],
)
def test_back_ends_give_the_same_similarities_and_loops_live_as_offline(bench, data, tmp_path, monkeypatch, choice):
    """A conjunction runs all its members, and its similarity changes with that of each."""
    shutil.copytree(data.parent / "weights", tmp_path / "hub" / "checkpoints", copy_function=shutil.copyfile)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    simulation, similarities = drive(1.15), []

    def note(_, proposed, __):
        similarities.extend(candidate.similarity for candidate in proposed.candidates)

    with Pipeline(load_config([], [*EVERY_FRAME, *choice]), note) as pipeline:
        offline = pipeline.run(simulation.events())
    candidates, verdicts = bench.listen(channels.CANDIDATES), bench.listen(channels.VERDICTS)
    constraints = bench.listen(channels.CONSTRAINTS)
    bench.start_all(*EVERY_FRAME, *choice, "search.verdict_timeout:=300.0")
    status = bench.play_through(simulation)
    bench.wait(lambda: len(candidates) == len(verdicts) == len(pipeline.keyframes))

    assert [each.similarity for message in candidates for each in message.candidates] == pytest.approx(similarities)
    bench.wait(lambda: len(constraints) >= int(status["loops"]))
    live = map(constraint_from_msg, constraints)
    assert list(map(ends, live)) == list(map(ends, offline)) != []
