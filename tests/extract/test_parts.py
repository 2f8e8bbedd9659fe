import shlex
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import timm
import torch
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from featurebank import (
    FeaturebankError,
    UsageError,
    extract_features,
    import_features,
    merge_banks,
    open_bank,
    sweep,
)
from featurebank.bank.parts import Parts
from featurebank.extract import keeping
from featurebank.extract.encoders.backbones import BACKBONES, IMAGENET
from featurebank.extract.encoders.network import _patches
from tests import exams
from tests.helpers import assert_same_bank, class_folders, cli, grainy, save

SMALL = {"backbone": "resnet18", "size": 64, "precision": "fp32"}


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.integers(-9999, 9999)))
def test_eight_bits_keep_each_column_within_half_a_step(values):
    parts = Parts.of("frames", values, np.zeros((len(values), 4)))
    assert (np.abs(parts.values - values) <= np.ptp(values, axis=0) / 510 + 0.01).all()


@pytest.mark.parametrize(("name", "size"), [("dinov2_s", 98), ("resnet18", 64)])
def test_patches_are_timms_own_and_h5py_reads_them(name, size, tmp_path):
    file = save(grainy("coarse", 0, (70, 90)), tmp_path / "data" / "one.png")
    extract_features(file.parent, tmp_path / "b.h5", backbone=name, size=size, precision="fp32")
    with h5py.File(tmp_path / "b.h5") as bank:
        stored = bank[f"features/{name}/parts"]
        (low, step), places = stored["scales"][0], stored["places"][()]
        found = low + step * stored["codes"][: stored["counts"][0]]

    pixels = Image.open(file).resize((size, size), Image.Resampling.BICUBIC).convert("RGB")
    scaled = (np.asarray(pixels) / 255 - IMAGENET[0]) / IMAGENET[1]
    x = torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None]
    with torch.no_grad():
        if name == "dinov2_s":
            model = timm.create_model(BACKBONES[name].tag, pretrained=True, img_size=size).eval()
            maps = model.get_intermediate_layers(x, [5, 8], reshape=True, norm=True)
        else:
            model = timm.create_model(BACKBONES[name].tag, pretrained=True, features_only=True)
            *_, fine, coarse, _ = model.eval()(x)
            maps = [torch.nn.functional.avg_pool2d(fine, 2), coarse]
    expected, side = torch.cat(maps, 1)[0].flatten(1).T.numpy(), maps[1].shape[2]
    assert (np.abs(found - expected) <= step / 2 + 2e-3).all()
    np.testing.assert_allclose(places[1], [0, 0, 1.5 / side, 0.5 / side], atol=1e-6)


@pytest.mark.parametrize(("channels", "side"), [(384, 16), (768, 16), (1024, 14), (384, 64)])
def test_a_picture_never_takes_more_than_400_kb(channels, side):
    [patches] = _patches([torch.zeros(1, channels, side, side)] * 4).numpy()
    values = patches.reshape(-1, 2 * channels)
    parts = Parts.of("patches", values, np.zeros((len(values), 4)))
    assert 190_000 < parts.codes.nbytes + parts.scale.nbytes + parts.places.nbytes < 400_000


def test_a_masks_patches_are_placed_in_the_whole_picture(tmp_path):
    mask = np.zeros((200, 400), np.uint8)
    mask[120:180, 300:360] = 255
    save(grainy("fine", 0, mask.shape), tmp_path / "data" / "one.png")
    save(mask, tmp_path / "data" / "one_mask.png")
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", masks=True, **SMALL)
    [parts] = bank.parts("resnet18")
    np.testing.assert_allclose(parts.places[:, 2:].mean(axis=0), [330 / 400, 150 / 200], atol=0.01)


def test_frames_are_the_per_frame_rows_with_their_numbers_and_planes(tmp_path):
    data = exams.mrnet(tmp_path / "MRNet", train=2, valid=0, slices=5)
    settings = {"texture": "glcm", "frames": 3, "augment": 1}
    bank = extract_features(data, tmp_path / "b.h5", **settings)
    single = extract_features(data, tmp_path / "f.h5", plane="coronal", per_frame=True, **settings)
    first, _ = bank.parts("glcm")
    assert first.places[:, 0].tolist() == [0] * 3 + [1] * 3 + [2] * 3
    numbers = [int(id.partition("#")[2]) for id in single.ids[:3]]
    assert first.places[3:6, 1].tolist() == numbers != [0, 1, 2]
    error = np.abs(first.values[3:6] - single.features("glcm")[:3])
    assert (error <= first.scale[1] * 0.51).all()
    assert not single.has_parts("glcm")  # the texture of a picture has none


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    data = class_folders(folder / "data")
    return data, extract_features(data, folder / "whole.h5", **SMALL)


def test_a_set_gains_and_loses_parts_only_on_request(pictures, tmp_path, caplog):
    data, whole = pictures
    path = tmp_path / "b.h5"
    for asked, kept in ((False, False), (None, False), (True, True), (None, True), (False, False)):
        bank = extract_features(data, path, patches=asked, **SMALL)
        assert bank.has_parts("resnet18") == kept
        np.testing.assert_array_equal(bank.features("resnet18"), whole.features("resnet18"))
        if kept:
            assert_same_bank(bank, whole)
    assert path.stat().st_size < whole.path.stat().st_size - 12 * 16 * 384


@pytest.mark.parametrize(
    "options",
    [
        {"texture": "glcm9", "plane": "coronal", "frames": 2, "pool": "mean", "window": "100,150"},
        {"texture": "glcm", "preprocess": "median:size=5,bbhe", "augment": 1, "size": 40},
        SMALL | {"readout": "final", "name": "mine"},
    ],
)
def test_the_advice_for_missing_parts_can_be_pasted(options, tmp_path):
    data = exams.mrnet(tmp_path / "DATA", train=4, valid=0)
    options |= {"labels": data / "train-acl.csv", "patches": False}
    [name] = extract_features(data, tmp_path / "b.h5", **options).sets
    with pytest.raises(UsageError, match="Whose parts are meant"):
        extract_features(data, tmp_path / "b.h5", patches=True)
    with pytest.raises(FeaturebankError, match="of 4 samples") as refusal:
        sweep(tmp_path / "b.h5", tmp_path / "out", heads="attention")
    cli(*shlex.split(str(refusal.value).split("`")[1])[1:], cwd=tmp_path)
    bank = open_bank(tmp_path / "b.h5")
    assert list(bank.sets) == [name] and bank.has_parts(name)


def test_an_interrupted_request_for_parts_is_resumed(pictures, tmp_path, monkeypatch, caplog):
    data, whole = pictures
    extract_features(data, path := tmp_path / "b.h5", patches=False, **SMALL)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("featurebank.extract.update.assemble", None)
        extract_features(data, path, patches=True, **SMALL)
    assert not extract_features(data, path, **SMALL).has_parts("resnet18")
    with caplog.at_level("INFO"):
        assert_same_bank(extract_features(data, path, patches=True, **SMALL), whole)
    assert "0 samples to compute" in caplog.text


def test_parts_follow_their_files_through_every_rewrite(pictures, tmp_path):
    data, whole = pictures
    copy, path = shutil.copytree(data, tmp_path / "data"), tmp_path / "b.h5"
    first = min(copy.glob("*/*.png"))
    first.rename(copy / "fine" / "p9x9_9.png")
    extract_features(copy, path, exclude="*_3.png", **SMALL)
    (copy / "fine" / "p9x9_9.png").rename(first)
    assert_same_bank(extract_features(copy, path, forget=True, **SMALL), whole)
    extract_features(copy, path, texture="glcm")
    bank = import_features(np.random.default_rng(0).random((12, 2)), path, whole.ids, name="more")
    assert_same_bank(bank, whole, ["resnet18"])


def test_shards_and_a_cluster_carry_parts(pictures, tmp_path):
    data, whole = pictures
    shards = [extract_features(data, tmp_path / f"{n}.h5", shard=f"{n}/2", **SMALL) for n in (0, 1)]
    assert_same_bank(merge_banks(shards, tmp_path / "merged.h5"), whole)
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **settings) as cluster:
        address = cluster.scheduler_address
        bank = extract_features(data, tmp_path / "b.h5", cluster=address, **SMALL)
        quick = {"heads": "attention", "folds": 2, "params": "epochs=2", "no_report": True}
        remote = sweep(bank, tmp_path / "remote", cluster=address, **quick).predictions
    assert_same_bank(bank, whole)
    local = sweep(whole, tmp_path / "local", **quick).predictions
    np.testing.assert_allclose(remote.filter(like="p_"), local.filter(like="p_"), atol=1e-3)


def test_merging_with_a_shard_that_lacks_parts_loses_none(pictures, tmp_path, caplog):
    data, whole = pictures
    shards = [
        extract_features(data, tmp_path / f"{n}.h5", shard=f"{n}/2", patches=bool(n), **SMALL)
        for n in (0, 1)
    ]
    merged = merge_banks(shards, tmp_path / "b.h5")
    assert "has no patches in" in caplog.text and not merged.has_parts("resnet18")
    assert f"with patches for {len(shards[1].ids)} samples" in cli("info", merged.path).stdout
    with pytest.raises(FeaturebankError, match=r"extract DATA -o b\.h5 --patches"):
        sweep(merged, tmp_path / "out", heads="attention")
    with caplog.at_level("INFO"):
        assert_same_bank(extract_features(data, merged.path, patches=True, **SMALL), whole)
    assert f"{len(shards[0].ids)} samples to compute" in caplog.text
    with pytest.raises(FeaturebankError, match="holds features that these banks lack"):
        merge_banks(shards, merged.path)


def test_parts_are_kept_only_within_the_limit_and_the_disk(pictures, tmp_path, monkeypatch, caplog):
    data, _ = pictures
    monkeypatch.setattr(keeping, "MOST_BYTES", 100_000)  # these take 113,664
    # A shard goes by the whole data set, or shards could disagree.
    assert not extract_features(data, tmp_path / "a.h5", shard="0/2", **SMALL).has_parts("resnet18")
    assert "Add --patches" in caplog.text
    assert extract_features(data, tmp_path / "b.h5", patches=True, **SMALL).has_parts("resnet18")

    monkeypatch.undo()
    free = SimpleNamespace(free=keeping.SPARE_BYTES + 200_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: free)
    assert not extract_features(data, tmp_path / "c.h5", **SMALL).has_parts("resnet18")
    with pytest.raises(FeaturebankError, match="no such room"):
        extract_features(data, tmp_path / "c.h5", patches=True, **SMALL)


def test_damage_to_parts_is_found_when_they_are_read(pictures, tmp_path):
    _, whole = pictures
    with h5py.File(whole.path) as file:
        place = file["features/resnet18/parts/codes"].id.get_chunk_info(3).byte_offset
    content = bytearray(whole.path.read_bytes())
    content[place + 9] ^= 1
    (tmp_path / "b.h5").write_bytes(content)
    with pytest.raises(FeaturebankError, match="is corrupted"):
        list(open_bank(tmp_path / "b.h5").parts("resnet18"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"texture": "glcm", "patches": True}, "only from a --backbone"),
        (SMALL | {"readout": "final", "patches": True}, "--readout depths"),
        ({"backbone": "dinov2_s", "size": 100}, "multiple of 14"),
        ({"backbone": "inception_v4", "size": 32}, "cannot take --size 32"),
    ],
)
def test_what_cannot_be_had_is_refused(options, message, pictures, tmp_path):
    with pytest.raises(UsageError, match=message):
        extract_features(pictures[0], tmp_path / "b.h5", **options)
