import shutil
import subprocess
import sys

import numpy as np
import pytest

from loop_closure_ros.cli.main import main
from loop_closure_ros.errors import ModelError, ParameterError
from loop_closure_ros.parameters.config import Config
from loop_closure_ros.parameters.declare import changed

torch = pytest.importorskip("torch", reason="needs the extra `learned`")
kornia_aliked = pytest.importorskip("kornia.feature.aliked.aliked", reason="needs the extra `learned` and Python 3.11")

import huggingface_hub  # noqa: E402
import transformers  # noqa: E402

from loop_closure_ros.networks.aliked_weights import fetch_aliked, load_aliked  # noqa: E402
from loop_closure_ros.networks.device import choose_device  # noqa: E402
from loop_closure_ros.networks.edgepoint2_weights import fetch_edgepoint2, load_edgepoint2  # noqa: E402
from loop_closure_ros.networks.hub import fetch_hub_model, load_hub_model  # noqa: E402
from loop_closure_ros.networks.patch_tokens import PatchTokens  # noqa: E402

DINOV2 = Config().dinov2.model
TINY = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 56, "patch_size": 14}


def go_offline(monkeypatch):
    def refuse(*_, **__):
        raise OSError("Network is unreachable")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(torch.hub, "download_url_to_file", refuse)
    monkeypatch.setattr(kornia_aliked, "load_state_dict_from_url", refuse)


def tokens_of(folder, **changes):
    config = changed(Config(), {"dinov2.model": str(folder)} | changes)
    return PatchTokens(config)(np.zeros((360, 640), np.uint8))


def test_a_fetched_folder_serves_an_offline_robot(tmp_path, monkeypatch, capsys):
    assert (
        main(
            ["models", "fetch", "-pbackend:=dinov2", "-pfeatures.type:=aliked", f"-pmodels.folder:={tmp_path / 'here'}"]
        )
        == 0
    )
    assert "aliked-t16.pth" in capsys.readouterr().out
    published = load_aliked(Config()).state_dict()
    config = changed(Config(), {"models.folder": str(shutil.move(tmp_path / "here", tmp_path / "robot"))})
    go_offline(monkeypatch)
    assert load_edgepoint2(config)
    assert load_hub_model(DINOV2, config).config.hidden_size == 384
    assert all(torch.equal(value, published[name]) for name, value in load_aliked(config).state_dict().items())


def test_a_cached_model_needs_no_network(monkeypatch):
    folder = fetch_hub_model(DINOV2, Config())
    go_offline(monkeypatch)
    assert fetch_hub_model(DINOV2, Config()) == folder


@pytest.mark.parametrize(
    "load", [load_aliked, load_edgepoint2, lambda config: load_hub_model("facebook/not-cached", config)]
)
def test_missing_weights_name_the_command(load, tmp_path, monkeypatch):
    go_offline(monkeypatch)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "empty"))
    with pytest.raises(ModelError, match=r"unreachable.*loop-closure models fetch$"):
        load(Config())
    with pytest.raises(ModelError, match=f"loop-closure models fetch -p models.folder:={tmp_path}$"):
        load(changed(Config(), {"models.folder": str(tmp_path)}))


def test_only_the_published_edgepoint2_is_downloaded_or_loaded(weights, tmp_path, monkeypatch):
    source = tmp_path / "source"
    source.mkdir()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "robot"))
    monkeypatch.setattr("loop_closure_ros.networks.edgepoint2_weights.SOURCE", source.as_uri())
    config = changed(Config(), {"models.folder": str(tmp_path / "robot")})
    shutil.copyfile(weights / "edgepoint2-S64.pth", source / "L64.pth")
    with pytest.raises(ModelError, match="invalid hash"):
        fetch_edgepoint2(config)
    assert not list((tmp_path / "robot").rglob("*.pth"))

    shutil.copyfile(weights / "edgepoint2-L64.pth", source / "L64.pth")
    path = fetch_edgepoint2(config)
    assert load_edgepoint2(config)["desc_head.2.bias"].shape == (64,)
    shutil.copyfile(weights / "edgepoint2-S64.pth", path)
    with pytest.raises(ModelError, match="is not the published checkpoint of edgepoint2-L64"):
        load_edgepoint2(config)


def test_damaged_weights_are_named(weights, tmp_path):
    (tmp_path / "aliked-t16.pth").write_bytes((weights / "aliked-t16.pth").read_bytes()[:5000])
    for use in load_aliked, fetch_aliked:
        with pytest.raises(ModelError, match=r"aliked-t16\.pth is not a checkpoint"):
            use(changed(Config(), {"models.folder": str(tmp_path)}))
    transformers.Dinov2Model(transformers.Dinov2Config(**TINY)).save_pretrained(tmp_path)
    transformers.Dinov2Config(**TINY | {"num_hidden_layers": 4}).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="lacks weights"):
        tokens_of(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(ModelError, match=f"cannot read the model in {tmp_path}"):
        tokens_of(tmp_path)
    with pytest.raises(ModelError, match="neither a model's name nor a folder"):
        tokens_of(tmp_path / "absent")


def test_another_model_by_folder(tmp_path):
    transformers.AutoModel.from_config(transformers.Dinov2WithRegistersConfig(**TINY)).save_pretrained(tmp_path / "a")
    assert tokens_of(tmp_path / "a").shape == (7, 12, 32)
    with pytest.raises(ParameterError, match="only 3 blocks"):
        tokens_of(tmp_path / "a", **{"dinov2.skip_blocks": 3})
    transformers.ViTModel(transformers.ViTConfig(**TINY)).save_pretrained(tmp_path / "b")
    with pytest.raises(ModelError, match="is a vit"):
        tokens_of(tmp_path / "b")


def test_the_device_follows_the_parameter(monkeypatch):
    def chosen(device):
        return choose_device(Config(device=device)).type

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [chosen("auto"), chosen("cpu"), chosen("cuda")] == ["cuda", "cpu", "cuda"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert chosen("auto") == "cpu"
    with pytest.raises(ParameterError, match="finds no GPU"):
        chosen("cuda")


def test_without_torch_only_the_learned_preset_fails(data, tmp_path):
    for name in "0000.jpg", "0001.jpg":
        shutil.copyfile(data / "office_loop" / name, tmp_path / name)
    script = """
import sys
from loop_closure_ros.cli.main import main

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")

sys.meta_path.insert(0, NoTorch())
assert main(sys.argv[1:]) == 0
sys.exit(main([*sys.argv[1:], "-c", "learned"]))
"""
    command = [sys.executable, "-c", script, "run", tmp_path, "-o", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert result.stderr.endswith("pip install '.[learned]'\n")
    assert "Traceback" not in result.stderr
