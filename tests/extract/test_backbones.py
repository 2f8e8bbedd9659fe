import hashlib
import os
import shutil
import socket
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

from featurebank import FeaturebankError, UsageError, extract_features
from featurebank.extract.encoders import weights as weights_module
from featurebank.extract.encoders.backbones import BACKBONES, Backbone
from featurebank.extract.encoders.building import bare_model, build_reader
from featurebank.extract.runtimes import open_runtime
from featurebank.options import RuntimeOptions
from featurebank.spec import Network
from tests.helpers import cli, save

DOWNLOADABLE = ["dinov2_s", "resnet18", "resnet50", "efficientnet_b0", "inception_v4", "vit_b_16"]
LISTED = [name for name, backbone in BACKBONES.items() if not backbone.licence]
# The embedding, and twice the channels of each stage.
DEPTHS_WIDTHS = {"resnet18": 2560, "efficientnet_b0": 2304, "dinov2_s": 3456, "vit_l_32": 9216}


@pytest.fixture
def picture(tmp_path):
    y, x = np.mgrid[:200, :260]
    waves = np.dstack([np.sin(x / 7), np.cos(y / 11), np.sin(np.hypot(x - 90, y - 120) / 5)])
    return save((128 + 100 * waves).astype(np.uint8), tmp_path / "data" / "one.png")


@pytest.fixture(autouse=True)
def _no_gigabytes_left(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATUREBANK_CACHE", str(tmp_path / "cache"))
    yield
    shutil.rmtree(tmp_path)


def tensor(picture, size, mean, std):
    steps = torchvision.transforms
    resized = Image.open(picture).convert("RGB").resize((size, size), Image.Resampling.BICUBIC)
    return steps.Normalize(mean, std)(steps.ToTensor()(resized))[None]


def cosine(a, b):
    return float(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def seeded(name):
    """Random weights of unit gain: the libraries' own make the deepest networks chaotic."""
    with torch.device("meta"):
        model = bare_model(name, BACKBONES[name].size).to_empty(device="cpu").eval()
    rng = np.random.default_rng(0)
    for key, value in model.state_dict().items():
        noise = torch.from_numpy(rng.random(value.numel(), np.float32)).view(value.shape).sub_(0.5)
        if value.ndim > 1:
            value.copy_(noise.mul_((12 / value[0].numel()) ** 0.5))
        else:
            value.copy_(noise / 10 + key.endswith(("weight", "running_var", "gamma")))
    return model


def plain_embedding(name, model, x):
    """Each library's own forward pass, with the classifier taken off."""
    if BACKBONES[name].source == "timm":
        model.reset_classifier(0)
    elif "squeezenet" in name:
        model.classifier = torch.nn.AdaptiveAvgPool2d(1)
    else:
        model.fc = model.heads = torch.nn.Identity()
    with torch.no_grad():
        return model(x)[0].numpy()


@pytest.mark.parametrize("name", DOWNLOADABLE)
def test_published_weights_give_plain_timm_features(name, picture, tmp_path):
    bank = extract_features(picture.parent, tmp_path / "bank.h5", backbone=name, precision="fp32")
    settings = {"img_size": 224} if "dinov2" in name else {}
    model = timm.create_model(BACKBONES[name].tag, pretrained=True, **settings).eval()
    config = model.pretrained_cfg
    x = tensor(
        picture, settings.get("img_size", config["input_size"][-1]), config["mean"], config["std"]
    )
    assert cosine(bank.features(f"{name}:final")[0], plain_embedding(name, model, x)) > 0.9999
    assert "OpenVINO" in bank.sets[name].runtimes[0]
    assert len(bank.sets[name].names) == DEPTHS_WIDTHS.get(name, len(bank.sets[name].names))


@pytest.mark.parametrize("name", [name for name in LISTED if name not in DOWNLOADABLE])
def test_the_other_backbones_extract_from_a_file(name, picture, tmp_path):
    (tmp_path / "cache").touch()  # a cache that cannot be written must not matter, and saves time
    model, backbone = seeded(name), BACKBONES[name]
    safetensors.torch.save_file(model.state_dict(), tmp_path / "weights")
    bank = extract_features(
        picture.parent,
        tmp_path / "bank.h5",
        backbone=name,
        weights=tmp_path / "weights",
        precision="fp32",
    )
    expected = plain_embedding(name, model, tensor(picture, backbone.size, *backbone.statistics))
    np.testing.assert_allclose(
        bank.features(f"{name}:final")[0], expected, atol=1e-3 * expected.std()
    )
    assert "OpenVINO" in bank.sets[name].runtimes[0]
    assert len(bank.sets[name].names) == DEPTHS_WIDTHS.get(name, len(bank.sets[name].names))


@pytest.mark.parametrize("name", LISTED)
def test_listed_statistics_are_the_publishers(name):
    backbone = BACKBONES[name]
    if backbone.source == "timm":
        config = timm.get_pretrained_cfg(backbone.tag)
        assert config.hf_hub_id == f"timm/{backbone.tag}"
        assert backbone.has_logits == (config.num_classes == 1000)
    else:
        published = torchvision.models.get_model_weights(name).DEFAULT
        assert published.url == f"{weights_module.TORCHVISION_URL}/{backbone.tag}.pth"
        config = published.transforms()
    assert backbone.statistics == (tuple(config.mean), tuple(config.std))


def test_depths_and_logits_match_timms_own_stages(picture, tmp_path):
    for readout in ("depths", "logits"):
        bank = extract_features(
            picture.parent,
            tmp_path / "b.h5",
            backbone="timm:resnet18",
            readout=readout,
            precision="fp32",
        )
    x = tensor(picture, 224, *BACKBONES["resnet18"].statistics)
    with torch.no_grad():
        stages = timm.create_model("resnet18", pretrained=True, features_only=True).eval()(x)
        logits = timm.create_model("resnet18", pretrained=True).eval()(x)[0]
    moments = [m for s in stages for m in (s[0].mean((1, 2)), s[0].std((1, 2), correction=0))]
    np.testing.assert_allclose(bank.features("resnet18")[0, 512:], torch.cat(moments), atol=1e-3)
    np.testing.assert_allclose(bank.features("resnet18:logits")[0], logits, atol=1e-3)


def test_a_row_does_not_depend_on_the_images_that_run_with_it(monkeypatch):
    network = Network("resnet18", "depths", "", "", *BACKBONES["resnet18"].statistics)
    images = np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8)
    arguments = (
        network,
        32,
        weights_module.find_weights("resnet18", None),
        RuntimeOptions(device="cpu"),
    )
    single = open_runtime(*arguments).start(images)().rows
    monkeypatch.setitem(BACKBONES, "resnet18", replace(BACKBONES["resnet18"], together=4))
    runtime = open_runtime(*arguments)
    first, second = runtime.start(images), runtime.start(images[:4:-1])
    np.testing.assert_allclose(first().rows, single, atol=1e-4)
    np.testing.assert_array_equal(second().rows, first().rows[:4:-1])


def test_the_loser_of_a_race_to_compile_runs_the_winners_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("FEATUREBANK_CACHE", str(tmp_path))
    network = Network("resnet18", "depths", "", "", *BACKBONES["resnet18"].statistics)
    arguments = (
        network,
        32,
        weights_module.find_weights("resnet18", None),
        RuntimeOptions(device="cpu"),
    )
    rename = Path.rename

    def overtaken(draft, cached):
        shutil.copytree(draft, cached)
        rename(draft, cached)

    monkeypatch.setattr(Path, "rename", overtaken)
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    loser, later = (open_runtime(*arguments).start(images)().rows for _ in range(2))
    np.testing.assert_array_equal(loser, later)


def test_a_network_that_openvino_cannot_convert_runs_in_torch(monkeypatch, caplog):
    monkeypatch.setattr(torch.jit, "trace", None)
    network = Network("resnet18", "final", "", "never cached", *BACKBONES["resnet18"].statistics)
    weights = weights_module.find_weights("resnet18", None)
    runtime = open_runtime(network, 32, weights, RuntimeOptions(device="cpu"))
    assert "torch" in runtime.description and "cannot convert" in caplog.text


def test_tables_that_timm_computes_itself_may_be_in_the_file(tmp_path):
    model = timm.create_model("swin_tiny_patch4_window7_224")
    older = {
        k: v.contiguous() for k, v in (dict(model.named_buffers()) | model.state_dict()).items()
    }
    assert older.keys() > model.state_dict().keys()
    safetensors.torch.save_file(older, tmp_path / "w")
    network = Network("timm:swin_tiny_patch4_window7_224", "final", "", "", (0, 0, 0), (1, 1, 1))
    loaded = build_reader(network, 224, tmp_path / "w").model
    assert torch.equal(loaded.patch_embed.proj.weight, model.patch_embed.proj.weight)


def test_a_training_checkpoint_with_its_own_classifier_loads(picture, tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.squeezenet1_1(num_classes=3).eval()
    state = {f"module.{key}": value for key, value in model.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "w.pt")
    options = {"backbone": "squeezenet1_1", "weights": tmp_path / "w.pt", "precision": "fp32"}
    bank = extract_features(picture.parent, tmp_path / "b.h5", readout="final", **options)
    x = tensor(picture, 224, *BACKBONES["squeezenet1_1"].statistics)
    assert (
        cosine(bank.features("squeezenet1_1:final")[0], plain_embedding("squeezenet1_1", model, x))
        > 0.9999
    )
    with pytest.raises(FeaturebankError, match="another shape for classifier"):
        extract_features(picture.parent, tmp_path / "b.h5", readout="logits", **options)


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("kind", ["other network", "part missing", "pickle", "text"])
def test_weights_that_do_not_fit_are_refused(kind, picture, tmp_path):
    state, file = seeded("squeezenet1_1").state_dict(), tmp_path / "w.pt"
    if kind == "text":
        file.write_text("<html>Not found</html>")
    else:
        del state["features.3.squeeze.weight"]
        wrong = {
            "other network": seeded("squeezenet1_0").state_dict(),
            "pickle": RunsCode(tmp_path / "ran"),
        }
        torch.save(wrong.get(kind, state), file)
    with pytest.raises(FeaturebankError, match=r"does not fit|weights-only state dict"):
        extract_features(picture.parent, tmp_path / "b.h5", backbone="squeezenet1_1", weights=file)
    assert not (tmp_path / "ran").exists() and not (tmp_path / "b.h5").exists()


@pytest.fixture
def server():
    """Serves the bytes in `.files`, and 503 for anything else, which clients like to retry."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.headers)
            content = served.files.get(self.path)
            self.send_response(200 if content else 503)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            time.sleep(served.stall)
            self.wfile.write(content or b"")

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    served = HTTPServer(("127.0.0.1", 0), Handler)
    served.files, served.requests, served.url = {}, [], f"http://127.0.0.1:{served.server_port}"
    served.stall = 0  # seconds between the headers and the content
    threading.Thread(target=served.serve_forever, daemon=True).start()
    yield served
    served.shutdown()


def test_a_hub_that_is_down_is_asked_once_and_told_nothing(server, picture, tmp_path):
    environment = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hub")}
    done = cli("extract", cwd=tmp_path, env=environment, status=1)
    assert "--weights" in done.stderr
    assert len(server.requests) == 1
    assert "torch" not in server.requests[0]["User-Agent"]


def test_torchvision_weights_are_fetched_once_and_checked(server, monkeypatch):
    tag = f"tiny-{hashlib.sha256(b'weights').hexdigest()[:8]}"
    monkeypatch.setitem(BACKBONES, "tiny", Backbone(tag, 224, ((0,), (1,)), "torchvision"))
    monkeypatch.setattr(weights_module, "TORCHVISION_URL", server.url)
    server.files[f"/{tag}.pth"] = b"weig"
    with pytest.raises(FeaturebankError, match=r"invalid hash.*--weights"):
        weights_module.find_weights("tiny", None)
    server.files[f"/{tag}.pth"] = b"weights"
    for _ in range(2):
        assert weights_module.find_weights("tiny", None).read_bytes() == b"weights"
    assert len(server.requests) == 2


def test_a_download_that_stalls_is_given_up(server, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", Backbone("tiny-0", 224, ((0,), (1,)), "torchvision"))
    monkeypatch.setattr(weights_module, "TORCHVISION_URL", server.url)
    monkeypatch.setattr(weights_module, "TIMEOUT_SECONDS", 0.2)
    server.files["/tiny-0.pth"], server.stall = b"weights", 1
    with pytest.raises(FeaturebankError, match=r"timed out.*--weights"):
        weights_module.find_weights("tiny", None)
    assert socket.getdefaulttimeout() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "resnet5"}, "Did you mean 'resnet50'"),
        ({"backbone": "timm:no_such_net"}, "timm has no model"),
        ({"readout": "logits"}, "dinov2_s has no ImageNet logits"),
        ({"backbone": "resnet18,resnet50", "weights": "w.pt"}, "one --weights file for each"),
        ({"device": "gpu"}, "Unknown device"),
        ({"backbone": "resnet18", "device": "cpu", "precision": "fp16"}, "needs a GPU"),
        ({"texture": "glcm", "name": "a/b"}, "--name may hold only"),
    ],
)
def test_wrong_options_are_named(options, message, picture, tmp_path):
    with pytest.raises(UsageError, match=message):
        extract_features(picture.parent, tmp_path / "b.h5", **options)
