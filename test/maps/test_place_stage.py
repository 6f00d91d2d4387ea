from contextlib import closing

import pytest
from support.maps import configured, digest, feed, speckled

from loop_closure_ros.errors import ParameterError
from loop_closure_ros.places.backends.vlad import Vlad
from loop_closure_ros.places.stage import PlaceStage

PLACES = 9


def opened(path="", **changes):
    return closing(PlaceStage(configured(path, **changes)))


def best_matches(stage):
    """What a newcomer finds at each place. It leaves nothing in the map."""
    queries = [stage.prepare(speckled(place, 100 * place, robot="visitor")) for place in range(PLACES)]
    return [stage.propose(query).candidates[0].view.pose.id.number for query in queries]


def build(path, **changes):
    with opened(path, **changes) as stage:
        for place in range(PLACES):
            feed(stage, speckled(place))
    return path


@pytest.fixture
def path(tmp_path):
    return build(tmp_path / "map.db")


def test_resuming_starts_a_session_for_each_robot(path):
    with opened(path) as stage:
        assert (stage.next_session(""), stage.next_session("other")) == (1, 0)
        assert feed(stage, speckled(PLACES - 1, 0, session=1))[0] == speckled(PLACES - 1).pose.id


def test_a_keyframe_sent_twice_is_stored_once(path):
    with opened(path) as stage:
        feed(stage, speckled(3))
        assert len(stage.map) == PLACES and best_matches(stage) == list(range(PLACES))


def test_a_trained_back_end_reopens_without_training_or_describing(tmp_path, monkeypatch):
    path = build(tmp_path / "map.db", backend="vlad")
    with monkeypatch.context() as patch:
        patch.setattr(Vlad, "describe", None)
        patch.setattr(Vlad, "train", None)
        stage = PlaceStage(configured(path, backend="vlad"))
    with closing(stage):
        assert best_matches(stage) == list(range(PLACES))


@pytest.mark.parametrize("read_only", [False, True])
def test_a_map_from_another_back_end_is_indexed_again(path, read_only, caplog):
    before = digest(path)
    with opened(path, backend="vlad", map__read_only=read_only) as stage:
        assert best_matches(stage) == list(range(PLACES))
        assert stage.map.properties()["backend"] == ("voting" if read_only else "vlad")
    assert f"re-indexing {PLACES} keyframes" in caplog.text
    assert (digest(path) == before) == read_only


@pytest.mark.parametrize("read_only", [False, True])
def test_a_map_serves_other_features_and_keeps_its_own(path, read_only, monkeypatch):
    before = digest(path)
    with opened(path, features__type="sift", map__read_only=read_only) as stage:
        assert best_matches(stage) == list(range(PLACES))
        assert stage.map.view(stage.indexed[0]).features.kind == "sift"
    assert (digest(path) == before) == read_only
    monkeypatch.setattr(
        "loop_closure_ros.maps.other_features.OtherFeatures.extracted", None
    )  # Nothing is extracted again.
    with opened(path) as stage:
        assert best_matches(stage) == list(range(PLACES))


def test_a_bad_back_end_leaves_no_file(tmp_path):
    with pytest.raises(ParameterError):
        opened(tmp_path / "map.db", backend="unheard_of")
    assert not list(tmp_path.iterdir())


def test_the_back_end_changes_between_searching_and_storing(path):
    with opened(path) as stage:
        prepared = stage.prepare(speckled(PLACES))
        stage.propose(prepared)
        stage.configure(configured(path, backend="bovw"))
        stage.store(prepared)
        assert best_matches(stage) == list(range(PLACES))
    with opened(path, backend="bovw") as stage:
        assert feed(stage, speckled(PLACES, 0, session=1))[0].number == PLACES


def test_a_change_that_fails_half_way_changes_nothing(path, monkeypatch):
    describe = Vlad.describe

    def failing(self, keyframe, features):
        if keyframe.pose.id.number == 5:
            raise ParameterError("out of luck")
        return describe(self, keyframe, features)

    monkeypatch.setattr(Vlad, "describe", failing)
    with opened(path) as stage:
        with pytest.raises(ParameterError, match="out of luck"):
            stage.configure(configured(path, backend="vlad"))
        assert stage.config.backend == "voting" and best_matches(stage) == list(range(PLACES))
    with opened(path) as stage:
        assert best_matches(stage) == list(range(PLACES))


def test_a_threshold_changes_without_a_new_index(path):
    with opened(path) as stage:
        backend = stage.backend
        stage.configure(configured(path, search__candidates=1))
        assert stage.backend is backend and len(feed(stage, speckled(2, 0, session=1))) == 1


def test_each_robot_has_its_own_temporal_filter(tmp_path):
    with opened(retrieval__filter="bayes") as stage:
        for place in range(60):
            feed(stage, speckled(place))
        found = [
            [feed(stage, speckled(start + step, step, robot=robot)) for robot, start in (("a", 5), ("b", 40))]
            for step in range(6)
        ]
    assert [[keyframe.number for keyframe in ids] for ids in found[-1]] == [[10], [45]]
