"""Backbones from the hub, a folder or a checkpoint, against their own libraries' embeddings."""

import argparse
import json
import logging
import shutil
import zipfile
from pathlib import PurePosixPath

import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers
from huggingface_hub import constants
from PIL import Image

import featurebank
from featurebank import FeaturebankError, UsageError, extract_features
from featurebank.extract.runtimes import compiled
from tests.extract import hubs
from tests.extract.hubs import IMAGENET, commit_of, timm_folder, tiny_vit
from tests.helpers import class_folders, cli

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8).repeat(5, 0).repeat(6, 1)


def tensor(size, mean, std):
    steps = torchvision.transforms
    resized = Image.fromarray(PIXELS).resize((size, size), Image.Resampling.BICUBIC)
    return steps.Normalize(mean, std)(steps.ToTensor()(resized))[None]


def extracted(folder, **options):
    bank = extract_features([PIXELS], folder / "bank.h5", precision="fp32", **options)
    [(name, held)] = bank.sets.items()
    return bank.features(f"{name}:final")[0], held


def assert_close(row, expected):
    expected = expected.detach().flatten().numpy()
    np.testing.assert_allclose(row, expected, atol=2e-3 * expected.std())


@pytest.fixture
def in_torch(monkeypatch):
    """Converting takes seconds, and is not what these tests are about."""
    monkeypatch.setattr(compiled, "converted", lambda *arguments: None)


@pytest.fixture(autouse=True)
def _no_gigabytes_left(tmp_path):
    yield
    shutil.rmtree(tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hubs.hub() as server:
        address = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield server


@pytest.mark.parametrize(
    ("repository", "width", "grid"),
    [
        ("facebook/dinov2-small", 9 * 384, (256, 768)),
        ("microsoft/resnet-50", 2048 + 2 * (64 + 256 + 512 + 1024 + 2048), (196, 1536)),
        ("google/vit-base-patch16-224", 9 * 768, (196, 1536)),
    ],
)
def test_published_models_give_their_librarys_embedding(repository, width, grid, tmp_path):
    row, held = extracted(tmp_path, backbone=f"hf-hub:{repository}")
    steps = transformers.AutoImageProcessor.from_pretrained(repository)
    output = transformers.AutoModel.from_pretrained(repository)(
        tensor(224, steps.image_mean, steps.image_std)
    )
    assert_close(row, output.last_hidden_state[:, 0] if "vit" in repository else output[1])
    assert "OpenVINO" in held.runtimes[0] and len(held.names) == width
    [parts] = featurebank.open_bank(tmp_path).parts(repository.partition("/")[2])
    assert parts.codes.shape == grid


def test_the_depths_of_one_network_are_alike_in_both_layouts(tmp_path):
    names = "dinov2_s", "hf-hub:facebook/dinov2-small"
    bank = extract_features([PIXELS], tmp_path / "b.h5", backbone=names, precision="fp32")
    first, second = (bank.features(name)[0] for name in ("dinov2_s", "dinov2-small"))
    assert np.corrcoef(first, second)[0, 1] > 0.995  # they resample their positions differently
    first, second = (next(iter(bank.parts(name))).values for name in bank.sets)
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.98


BIOPTIMUS = [0.707223, 0.578729, 0.703617], [0.211883, 0.230117, 0.177517]
SWIGLU = {"mlp_layer": timm.layers.SwiGLUPacked, "act_layer": torch.nn.SiLU}
GIGAPATH = {"img_size": 224, "in_chans": 3, "patch_size": 16, "embed_dim": 1536, "num_heads": 24}
VIRCHOW = {"img_size": 224, "init_values": 1e-5, "mlp_ratio": 5.3375, "global_pool": ""}
# The repository, its config's architecture and arguments, and then what the card adds.
TIMM_CARDS = {
    "uni": (
        *("MahmoodLab/UNI", "vit_large_patch16_224", {}),
        *({"init_values": 1e-5, "dynamic_img_size": True}, IMAGENET),
    ),
    "virchow": (
        *("paige-ai/Virchow", "vit_huge_patch14_224", VIRCHOW | {"dynamic_img_size": True}),
        *(SWIGLU, IMAGENET),
    ),
    "gigapath": (
        *("prov-gigapath/prov-gigapath", "vit_giant_patch14_dinov2"),
        *(GIGAPATH | {"init_values": 1e-5, "mlp_ratio": 5.33334}, {}, IMAGENET),
    ),
    "h_optimus": (
        *("bioptimus/H-optimus-0", "vit_giant_patch14_reg4_dinov2", {}),
        *({"init_values": 1e-5, "dynamic_img_size": False, "img_size": 224}, BIOPTIMUS),
    ),
}


@pytest.mark.parametrize("name", TIMM_CARDS)
def test_pathology_models_are_set_up_as_their_cards_say(name, hub, tmp_path, in_torch):
    repository, architecture, arguments, added, statistics = TIMM_CARDS[name]
    arguments = arguments | {"depth": 1, "num_classes": 0}
    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments, **added).eval()
    for key, value in model.state_dict().items():
        if key.endswith("gamma"):  # as they start, the blocks would hardly count
            value.fill_(0.5)
    folder = tmp_path / "files"
    timm_folder(folder, model, architecture, arguments, 224, IMAGENET, "pytorch_model.bin")
    hub.commits[repository] = [folder]
    row, held = extracted(tmp_path, backbone=name)
    output = model(tensor(224, *statistics))
    if name == "virchow":
        output = torch.cat([output[:, 0], output[:, 1:].mean(1)], dim=-1)
    assert_close(row, output)
    assert (held.spec.size, held.parts) == (224, "patches")


@pytest.mark.parametrize("name", ["rad_dino", "phikon"])
def test_models_of_transformers_are_set_up_as_their_cards_say(name, hub, tmp_path, in_torch):
    torch.manual_seed(0)
    if name == "phikon":
        repository, size, statistics = "owkin/phikon", 224, IMAGENET
        model = transformers.ViTModel(transformers.ViTConfig(num_hidden_layers=1))
    else:
        repository, size, statistics = "microsoft/rad-dino", 518, ([0.5307] * 3, [0.2583] * 3)
        config = transformers.Dinov2Config(num_hidden_layers=1, image_size=518)
        model = transformers.Dinov2Model(config)
    model.eval().save_pretrained(tmp_path / "files")
    hub.commits[repository] = [tmp_path / "files"]
    row, held = extracted(tmp_path, backbone=f"hf-hub:{repository}")
    assert_close(row, model(tensor(size, *statistics)).last_hidden_state[:, 0])
    assert (held.spec.size, held.parts) == (size, "patches")


def test_the_list_gives_their_licences():
    lines = cli("list", "backbones").stdout.splitlines()
    listed = dict(line.split(maxsplit=1) for line in lines)
    assert "CC BY-NC-ND" in listed["uni"] and "518 px; MIT" in listed["rad_dino"]


SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}
SMALL |= {"patch_size": 8, "intermediate_size": 16}
TEXT = {key: SMALL[key] for key in SMALL.keys() - {"image_size", "patch_size"}} | {"vocab_size": 9}
KINDS = {
    "clip": {"vision_config": SMALL, "text_config": TEXT},
    "siglip": {"vision_config": SMALL, "text_config": TEXT},
    "vit_mae": SMALL,
    "beit": SMALL,
    "dinov2_with_registers": SMALL,
    "dinov3_vit": SMALL,
    "swin": {
        "image_size": 32,
        "embed_dim": 8,
        "depths": [1, 1],
        "num_heads": [1, 1],
        "window_size": 2,
    },
    "convnext": {"hidden_sizes": [4, 8, 12, 16], "depths": [1] * 4},
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_encoder_load_from_a_sharded_folder(kind, tmp_path, in_torch):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **KINDS[kind])
    )
    model.eval().save_pretrained(folder := tmp_path / "a, b", max_shard_size="8KB")
    steps = {"size": {"height": 32, "width": 32}, "image_mean": [0.1] * 3, "image_std": [0.7] * 3}
    if kind == "clip":  # as its processor is saved, with the tokeniser's settings
        (folder / "processor_config.json").write_text(json.dumps({"image_processor": steps}))
    else:
        (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    row, held = extracted(tmp_path, backbone=f"local-dir:{folder}")
    model.config.mask_ratio = 0.0
    output = getattr(model, "vision_model", model)(tensor(32, [0.1] * 3, [0.7] * 3))
    assert_close(row, output[0][:, 0] if kind == "vit_mae" else output.pooler_output)
    assert held.parts == "patches"


def test_a_login_goes_only_to_a_gated_model_and_into_no_file(hub, tmp_path, monkeypatch, in_torch):
    tiny_vit(tmp_path / "files")
    hub.commits = {name: [tmp_path / "files"] for name in ("lab/open", "lab/gated")}
    hub.gated["lab/gated"] = "hf_secret"
    data = class_folders(tmp_path / "data")
    with pytest.raises(FeaturebankError, match=r"not logged in.*co/lab/gated.*hf auth login"):
        extract_features(data, tmp_path / "b.h5", backbone="hf-hub:lab/gated")
    monkeypatch.setenv("HF_TOKEN", "hf_other")
    with pytest.raises(FeaturebankError, match=r"no access to it yet.*Ask for access"):
        extract_features(data, tmp_path / "b.h5", backbone="hf-hub:lab/gated")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    with pytest.raises(FeaturebankError, match="no public model lab/missing"):
        extract_features(data, tmp_path / "b.h5", backbone="hf-hub:lab/missing")
    names = ["hf-hub:lab/open", "hf-hub:lab/gated"]
    featurebank.run_recipe(data, tmp_path / "out", backbone=names, heads="ridge", no_report=True)
    assert {repository for repository, *_, token in hub.requests if token} == {"lab/gated"}
    with zipfile.ZipFile(tmp_path / "out/model.fbm") as model:
        written = [model.read(name) for name in model.namelist()]
    written += [file.read_bytes() for file in (tmp_path / "out").glob("*.*")]
    assert not any(b"hf_secret" in content for content in written)


def test_predict_fetches_the_revision_that_was_used(hub, tmp_path, in_torch):
    old, new, data = tmp_path / "old", tmp_path / "new", class_folders(tmp_path / "data")
    tiny_vit(old), tiny_vit(new, seed=1)
    hub.commits["lab/net"] = [old]
    options = {"backbone": "hf-hub:lab/net", "heads": "ridge", "no_report": True}
    results = featurebank.run_recipe(data, tmp_path / "out", **options)
    before = featurebank.predict(results.model, data)
    assert f"lab/net at revision {commit_of(old)[:12]}" in results.methods

    hub.commits["lab/net"].append(new)
    shutil.rmtree(tmp_path / "hub")
    hub.requests.clear()
    assert featurebank.predict(tmp_path / "out", data).equals(before)
    assert {revision for _, revision, *_ in hub.requests} == {commit_of(old)}
    for ending, folder in (("", new), (f"@{commit_of(old)}", old)):
        _, held = extracted(tmp_path / f"{folder}-bank", backbone=f"hf-hub:lab/net{ending}")
        assert held.spec.network.revision == commit_of(folder)


def test_a_folder_is_found_again_but_its_path_is_not_stored(tmp_path, in_torch):
    tiny_vit(folder := tmp_path / "private" / "net")
    data, options = class_folders(tmp_path / "data"), {"heads": "ridge", "no_report": True}
    results = featurebank.run_recipe(
        data, tmp_path / "out", backbone=f"local-dir:{folder}", **options
    )
    assert "private" not in json.dumps(results.summary) + repr(results.model.inputs)
    before = featurebank.predict(tmp_path / "out", data)
    folder.rename(tmp_path / "moved")
    with pytest.raises(FeaturebankError, match="came from a folder: pass that one with --weights"):
        featurebank.predict(tmp_path / "out", data)
    assert featurebank.predict(tmp_path / "out", data, weights=tmp_path / "moved").equals(before)


@pytest.mark.parametrize(
    "added",
    [
        {"auto_map": {"AutoModel": "own.Net"}},
        {"model_type": "timm_wrapper", "architecture": "hf-hub:lab/net"},
        {"text_config": {"model_type": "yoso"}},
        {"model_type": "yoso"},  # which would fetch kernels
    ],
)
def test_no_code_of_a_repository_runs(added, tmp_path):
    transformers.ViTModel(transformers.ViTConfig(**SMALL)).save_pretrained(folder := tmp_path / "m")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | added))
    with pytest.raises(FeaturebankError, match=r"runs no code from a repository|takes no images"):
        extracted(tmp_path, backbone=f"local-dir:{folder}")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layers", [1, 3])
def test_weights_that_do_not_fit_their_config_are_refused(layers, tmp_path):
    transformers.ViTModel(transformers.ViTConfig(**SMALL)).save_pretrained(folder := tmp_path / "m")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": layers}))
    with pytest.raises(FeaturebankError, match="does not fit the config"):
        extracted(tmp_path, backbone=f"local-dir:{folder}")


@pytest.fixture
def resnet():
    torch.manual_seed(0)
    return timm.create_model("resnet10t", num_classes=0).eval()


def test_weights_take_their_input_from_a_config_or_the_options(resnet, tmp_path, caplog, in_torch):
    caplog.set_level(logging.INFO)
    torch.save(resnet.state_dict(), file := tmp_path / "backbone.pt")
    options = {"backbone": "timm:resnet10t", "weights": file}
    extracted(tmp_path / "guessed", **options)
    [warning] = [r.getMessage() for r in caplog.records if "No config" in r.getMessage()]
    assert "176 px, with mean 0.485,0.456,0.406" in warning and "--size, --mean, --std" in warning

    row, _ = extracted(tmp_path / "typed", size=64, mean="0.1,0.2,0.3", std=0.5, **options)
    assert_close(row, resnet(tensor(64, [0.1, 0.2, 0.3], [0.5] * 3)))
    _, held = extracted(tmp_path / "typed", **options)  # the bank goes on as it began
    assert held.spec.network.std == (0.5,) * 3

    steps = {"crop_size": 96, "size": 128, "image_mean": [0.53] * 3, "image_std": [0.26] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(steps))
    (tmp_path / "config.json").write_text('{"model_type": "dinov2"}')
    row, _ = extracted(tmp_path / "beside", **options)
    assert_close(row, resnet(tensor(96, [0.53] * 3, [0.26] * 3)))
    assert "96 px, with mean 0.53,0.53,0.53 and deviation 0.26,0.26,0.26, from the" in caplog.text


def test_a_checkpoint_of_numbered_layers_loads(resnet, tmp_path, in_torch):
    trained = torch.nn.ModuleDict({"backbone": torch.nn.Sequential(*list(resnet.children())[:-1])})
    torch.save({"state_dict": trained.state_dict()}, file := tmp_path / "last.ckpt")
    row, _ = extracted(tmp_path, backbone="timm:resnet10t", weights=file, size=64)
    assert_close(row, resnet(tensor(64, *IMAGENET)))


def test_a_module_may_give_a_list_of_stages(tmp_path):
    stages = timm.create_model("resnet10t", features_only=True).eval()
    row, held = extracted(tmp_path, backbone=stages, size=64)
    assert_close(row, stages(tensor(64, *IMAGENET))[-1].mean((2, 3)))
    assert held.parts == "patches" and held.names[-1].startswith("stage5")
    small = {"img_size": 64, "depths": [1] * 4, "window_size": 2, "features_only": True}
    last = timm.create_model("swin_tiny_patch4_window7_224", **small).eval()  # channels last
    row, _ = extracted(tmp_path / "swin", backbone=last, size=64)
    assert_close(row, last(tensor(64, *IMAGENET))[-1].mean((1, 2)))


def test_a_second_network_in_a_checkpoint_is_named(tmp_path, caplog, in_torch):
    features = torchvision.models.squeezenet1_1().features
    pair = {name: torch.nn.ModuleDict({"features": features}) for name in ("student", "teacher")}
    torch.save(torch.nn.ModuleDict(pair).state_dict(), file := tmp_path / "last.ckpt")
    extracted(tmp_path, backbone="squeezenet1_1", weights=file)
    assert "Using 'teacher.', not student." in caplog.text


class Settings(dict):
    """As Lightning's AttributeDict."""


def test_a_lightning_checkpoint_of_a_one_channel_network_loads(tmp_path):
    torch.manual_seed(0)
    model = timm.create_model("resnet10t", in_chans=1, num_classes=0).eval()
    state = {f"net.backbone.{key}": value for key, value in model.state_dict().items()}
    state |= {"net.head.weight": torch.ones(2, 512), "criterion.weight": torch.ones(2)}
    settings = Settings(lr=0.1, arguments=argparse.Namespace(root=PurePosixPath("/data")))
    settings["best"] = np.float64(0.9), np.arange(3)
    torch.save({"state_dict": state, "hyper_parameters": settings}, file := tmp_path / "last.ckpt")
    row, _ = extracted(
        tmp_path, backbone="timm:resnet10t", weights=file, size=64, mean=0.4, std=0.2
    )
    grey = (tensor(64, 0, 1) * torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)).sum(1, True)
    assert_close(row, model((grey - 0.4) / 0.2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "facebook/dinov2-small"}, "Did you mean 'hf-hub:facebook/dinov2-small'"),
        ({"backbone": "hf-hub:dinov2"}, "takes ORG/NAME"),
        ({"backbone": "resnet18", "mean": "1,2"}, "one number or three"),
        ({"backbone": "resnet18", "mean": "124,116,104"}, "pixels from 0 to 1"),
        ({"backbone": "resnet18", "std": 0}, "one number or three"),
        ({"backbone": "resnet18", "std": "wide"}, "--std cannot be"),
        ({"backbone": "resnet18,resnet50", "mean": 0.5}, "describe one --backbone"),
    ],
)
def test_wrong_options_are_named(options, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        extracted(tmp_path, **options)
