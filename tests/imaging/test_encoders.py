"""An encoder is loaded as its makers define it, or refused."""

import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file, save_file

from prognosa import InputError
from prognosa.imaging import encoder
from prognosa.imaging.encoder import TileEncoder
from prognosa.imaging.simulation import simulate_tile

TILE = simulate_tile(np.random.default_rng(0), 224)[0]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TINY |= {"patch_size": 56, "image_size": 224, "initializer_range": 0.2}
TIMM = {
    "architecture": "vit_tiny_patch16_224",
    "num_classes": 0,
    "global_pool": "avg",
    "model_args": {"depth": 1, "embed_dim": 16, "num_heads": 2},
    "pretrained_cfg": {"input_size": [3, 224, 224], "mean": [0.7, 0.6, 0.65], "std": [0.2, 0.25, 0.15]},
}


def scaled(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    return ((torch.tensor(TILE) / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(2, 0, 1)[None]


def embedded(folder):
    return TileEncoder.named(str(folder), "cpu").embed([TILE])


def assert_alike(ours, theirs):
    """The tolerance allows for bfloat16."""
    assert np.linalg.norm(ours - theirs.detach().numpy()) < 0.05 * np.linalg.norm(ours)


@pytest.fixture
def folder(encoder_folder, tmp_path):
    return shutil.copytree(encoder_folder, tmp_path / "enc")


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda held: {f"backbone.{name}": each for name, each in held.items()}, "lacks weights"),
        (lambda held: held | {"embeddings.register_tokens": np.ones((1, 4, 16), "f4")}, "unused.*register"),
        (lambda held: held | {"layernorm.bias": np.ones(3, "f4")}, "other shapes.*layernorm.bias"),
    ],
)
def test_weights_that_are_not_the_networks_are_refused(folder, change, message):
    save_file(change(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    with pytest.raises(InputError, match=message):
        embedded(folder)


def test_remote_code_is_not_replaced_by_a_network_of_the_same_type(folder):
    configure(folder, auto_map={"AutoModel": "modeling.WithRegisters"})
    with pytest.raises(InputError, match=r"remote code \(modeling\.WithRegisters\)"):
        embedded(folder)


def test_a_classifiers_head_is_left_off(tmp_path):
    classifier = transformers.ViTForImageClassification(transformers.ViTConfig(**TINY)).eval()
    classifier.save_pretrained(tmp_path)
    assert_alike(embedded(tmp_path), classifier.vit(scaled()).last_hidden_state[:, 0])


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    network = transformers.ViTMAEModel(transformers.ViTMAEConfig(**TINY)).eval()
    network.save_pretrained(tmp_path)
    network.config.mask_ratio = 0.0
    assert_alike(embedded(tmp_path), network(scaled()).last_hidden_state[:, 0])
    carried = TileEncoder.named(str(tmp_path)).carried
    masking = TileEncoder("old", "", carried | {"config": carried["config"] | {"mask_ratio": 0.75}})
    with pytest.raises(InputError, match="random masking"):
        masking.embed([TILE])


@pytest.mark.parametrize("task", ["Model", "ForImageClassification"])
@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_the_makers_scaling_and_pooling_are_used(tmp_path, family, task):
    text = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = getattr(transformers, f"{family}Config")(text_config=text, vision_config=TINY)
    network = getattr(transformers, family + task)(config).eval()
    network.save_pretrained(tmp_path)
    processor = {"image_mean": 0.5, "image_std": [0.5, 0.4, 0.3], "size": {"height": 224, "width": 224}}
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": processor}))
    assert_alike(embedded(tmp_path), network.vision_model(scaled(0.5, [0.5, 0.4, 0.3])).pooler_output)


def test_timms_format_says_that_timm_is_needed_and_gives_its_own_scaling(folder, monkeypatch):
    (folder / "config.json").write_text(json.dumps(TIMM))
    scaling = encoder._scaling(folder)
    assert (scaling["image_mean"], scaling["image_std"]) == ([0.7, 0.6, 0.65], [0.2, 0.25, 0.15])
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match="timm is needed"):
        embedded(folder)


def test_a_timm_encoder_gives_what_timm_gives(tmp_path):
    timm = pytest.importorskip("timm")
    network = timm.create_model(TIMM["architecture"], num_classes=0, global_pool="avg", **TIMM["model_args"])
    save_file(
        {name: each.numpy() for name, each in network.state_dict().items()}, tmp_path / "model.safetensors"
    )
    (tmp_path / "config.json").write_text(json.dumps(TIMM))
    assert_alike(embedded(tmp_path), network.eval()(scaled([0.7, 0.6, 0.65], [0.2, 0.25, 0.15])))


def test_a_gated_encoder_says_to_log_in(monkeypatch, tmp_path):
    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("Content-Length", "0")
            self.end_headers()

    hub = pytest.importorskip("huggingface_hub")
    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        local = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        download = hub.snapshot_download
        monkeypatch.setattr(
            hub, "snapshot_download", lambda *given, **named: download(*given, **named, **local)
        )
        with pytest.raises(InputError, match=r"is gated.*hf auth login"):
            TileEncoder.named("lab/gated")
        server.shutdown()
