"""`train`, `compare` and `trees`, and a back end from another package."""

import csv
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.backends import configured, indexed, similarities, texture, walls

from loop_closure_ros.cli.main import main
from loop_closure_ros.errors import LoopClosureError
from loop_closure_ros.places.model_file import VERSION_KEY, write_model
from loop_closure_ros.places.registry import make_backend
from loop_closure_ros.tools.experiments.groups import choose_images

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_backend"


def run(*arguments):
    return main(list(map(str, arguments)))


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def folder_of(folder, images, name="{:03}.png"):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / name.format(number)), image)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    images, path = folder_of(folder / "images", map(texture, range(20, 26))), folder / "new" / "walls.model"
    assert (
        run("train", images, "-o", path, "-p", "backend:=vocabulary_tree+vlad+voting", "-p", "keyframes.keep_all:=true")
        == 0
    )
    return path


@pytest.mark.parametrize("name", ["vocabulary_tree", "vlad", "vlad+adaptive_tree"])
def test_a_trained_model_serves_at_once_and_is_never_trained_again(model, name):
    backend = indexed(configured(name, retrieval__model=str(model)), walls(), state={})
    assert not any(map(backend.wants_training, (2, 128, 1024)))
    assert similarities(backend, walls(shift=4)[3], 8).argmax() == 3
    assert backend.identity() != make_backend(configured(name)).identity()


@pytest.mark.parametrize("name", ["bovw", "vocabulary_tree", "vlad", "fisher", "gist"])
def test_saving_and_loading_keeps_all_scores(tmp_path, name):
    config = configured(name)
    state = make_backend(config).train(walls())
    write_model(tmp_path / "m.npz", config, {name: state})
    loaded = indexed(configured(name, retrieval__model=str(tmp_path / "m.npz")), walls(), state={})
    query = walls(shift=4)[1]
    assert np.array_equal(similarities(loaded, query, 8), similarities(indexed(config, walls(), state), query, 8))


@pytest.mark.parametrize(
    ("name", "features", "message"),
    [
        ("vlad", "sift", "made for orb features, not for sift"),
        ("gist", "orb", "a model for vlad and vocabulary_tree, but none for gist"),
        ("voting", "orb", "takes no model"),
    ],
)
def test_a_model_for_something_else_is_refused(model, name, features, message):
    with pytest.raises(LoopClosureError, match=message):
        make_backend(configured(name, features__type=features, retrieval__model=str(model)))


def test_a_file_that_is_no_model_of_this_version_is_refused(model, tmp_path):
    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:-100])
    np.savez(tmp_path / "foreign.npz", words=np.zeros(3))
    np.savez(tmp_path / "pickled.npz", **{VERSION_KEY: 1, "features": np.array([{}])})
    np.savez(tmp_path / "newer.npz", **{VERSION_KEY: 99})
    messages = dict.fromkeys(("cut", "foreign", "pickled"), "not a whole model") | {
        "newer": "version 99",
        "absent": "No such",
    }
    for name, message in messages.items():
        with pytest.raises(LoopClosureError, match=message):
            make_backend(configured("vlad", retrieval__model=str(tmp_path / f"{name}.npz")))


def test_train_says_why_it_cannot_and_destroys_nothing(tmp_path, capsys):
    blank = folder_of(tmp_path / "blank", [np.zeros((240, 320), np.uint8)] * 3)
    for name, output, message in [
        ("voting", tmp_path / "m.npz", "needs no training"),
        ("vlad", tmp_path / "m.npz", "at least 2 keyframes"),
        ("vlad", blank / "000.png", "will not replace"),
    ]:
        assert run("train", blank, "-o", output, "-p", f"backend:={name}") == 2
        assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["blank"] and cv2.imread(str(blank / "000.png")) is not None


def test_every_back_end_closes_the_office_loop_with_only_its_name_changed(data, tmp_path):
    assert run("compare", data / "office_loop", "-o", tmp_path, "-p", "keyframes.keep_all:=true") == 0
    rows = table(tmp_path / "comparison.csv")
    assert len(rows) == 8 and cv2.imread(str(tmp_path / "comparison.png")) is not None
    for row in rows:
        assert row["false"] == "0" and float(row["recall"]) >= 80 and float(row["top1"]) >= 80, row
        assert float(row["index_kb"]) > 0


def test_filters_close_the_office_loop_too(data, tmp_path):
    choices = ("-b", "vocabulary_tree retrieval.filter:=bayes", "-b", "gist retrieval.filter:=particles")
    assert run("compare", data / "office_loop", "-o", tmp_path, "-p", "keyframes.keep_all:=true", *choices) == 0
    assert [(row["false"], float(row["recall"]) >= 50) for row in table(tmp_path / "comparison.csv")] == [
        ("0", True)
    ] * 2


def test_compare_refuses_before_it_runs_anything(tmp_path, capsys):
    images = folder_of(tmp_path / "images", map(texture, range(3)))
    for arguments, message in [
        (("-b", "vlad", "-b", "vald"), "unknown backend"),
        (("-b", ""), "takes a name"),
        (("-p", f"map.path:={tmp_path}/map.db"), "map.path must be empty"),
        ((), "no loop matrix"),
    ]:
        assert run("compare", images, "-o", tmp_path / "out", *arguments) == 2
        assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_example_plugs_in_through_its_entry_point(data, score, tmp_path, monkeypatch):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    subprocess.run([sys.executable, "-c", "import setuptools; setuptools.setup()", "egg_info"], cwd=source, check=True)
    monkeypatch.syspath_prepend(source)
    assert run("run", data / "office_loop", "-o", tmp_path / "out", "-p", "backend:=thumbnail") == 0
    figures = score("office_loop", tmp_path / "out")
    assert figures["false"] == 0 < figures["loops"]


def test_all_three_trees_beat_chance(data, tmp_path):
    training = tmp_path / "training"
    training.mkdir()
    for photo in sorted((data / "photos").iterdir())[-4:]:
        shutil.copy(photo, training)
    options = ("--groups", 6, "--training", training, "--sequence", data / "office_loop")
    assert run("trees", data / "photos", "-o", tmp_path, *options) == 0
    rows = table(tmp_path / "trees.csv")
    assert {row["tree"] for row in rows} == {"static", "dynamic", "adaptive"} and (tmp_path / "trees.png").is_file()
    chance = 25 + 75 * 3 / 23  # The query finds itself, and three of the 23 others belong to it.
    assert all(float(row["recognition"]) > chance + 10 for row in rows if int(row["words"]) > 500)


def test_ukbench_is_read_in_its_own_groups(tmp_path):
    images = [np.full((240, 320), 20 * number, np.uint8) for number in range(9)]
    full = folder_of(tmp_path / "ukbench" / "full", images, "ukbench{:05}.jpg")
    database, unrelated = choose_images(full.parent, 2, [], full)
    assert [image[0, 0] for image in database] == list(range(0, 160, 20)) and list(islice(unrelated, 1))
    with pytest.raises(LoopClosureError, match="lacks ukbench image 9"):
        choose_images(full, 3, [], full)
    with pytest.raises(LoopClosureError, match="--training"):
        choose_images(full, 2, [], None)
