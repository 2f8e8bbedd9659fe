"""A bank mirrors its folder. Texture stands in for a network, being quicker."""

import logging
import os
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from featurebank import FeaturebankError, extract_features, merge_banks, open_bank
from tests.helpers import assert_same_bank, class_folders, grainy, save


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "data", count=4)


@pytest.fixture
def extract(data, tmp_path, caplog):
    caplog.set_level(logging.INFO, "featurebank")

    def run(output="bank.h5", **options):
        caplog.clear()
        return extract_features(data, tmp_path / output, **{"texture": "glcm", "jobs": 1} | options)

    return run


def test_plain_h5py_reads_the_documented_layout(extract, tmp_path):
    bank = extract(group_pattern=r"/(p\w+?)_", augment=2)
    with h5py.File(bank.path) as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("featurebank", 2)
        ids = file["samples/id"].asstr()[:].tolist()
        assert ids == sorted(ids) and ids[0] == "coarse/p0x0_0.png"
        assert file["samples/label"].asstr()[:].tolist() == ["coarse"] * 4 + ["fine"] * 4
        assert file["samples/group"].asstr()[:2].tolist() == ["p0x0", "p0x0"]
        values, names = file["features/glcm/values"][:], file["features/glcm/names"].asstr()[:]
        assert file["features/glcm/augmented"].shape == (8, 2, 16)
    contrast = values[:, names.tolist().index("contrast")]
    assert values.dtype == np.float32 and contrast[:4].max() < contrast[4:].min()
    assert str(tmp_path) not in bank.index.choices + repr(bank.sets["glcm"].spec)


def test_nothing_new_leaves_the_file_alone(extract, caplog):
    before = extract().path.stat()
    assert extract().path.stat().st_mtime_ns == before.st_mtime_ns
    assert "0 samples to compute, 8 already done" in caplog.text


def test_only_new_and_changed_files_are_computed(extract, data, caplog):
    extract()
    save(grainy("fine", 99), data / "fine" / "new.png")
    save(grainy("fine", 98), data / "coarse" / "p0x0_0.png")
    updated = extract()
    assert "2 samples to compute, 7 already done" in caplog.text
    assert_same_bank(updated, extract("fresh.h5"))


def test_a_change_that_keeps_size_and_time_is_seen(extract, data):
    file = save(grainy("fine", 1), data / "fine" / "same-size.bmp")
    before, status = extract().features("glcm")[-1], file.stat()
    save(grainy("coarse", 2), file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert not np.allclose(extract().features("glcm")[-1], before)


def test_a_moved_file_keeps_its_features_under_its_new_label(extract, data, caplog):
    before = extract().features("glcm")[0]
    (data / "coarse" / "p0x0_0.png").rename(data / "fine" / "z.png")
    bank = extract()
    assert "0 samples to compute" in caplog.text
    assert (bank.ids[-1], bank.labels[-1]) == ("fine/z.png", "fine")
    np.testing.assert_array_equal(bank.features("glcm")[-1], before)


def test_a_bank_and_its_data_can_move(extract, data, tmp_path, caplog):
    extract()
    moved = shutil.copytree(data, tmp_path / "elsewhere" / "scans")
    shutil.rmtree(data)
    bank = shutil.move(tmp_path / "bank.h5", tmp_path / "elsewhere" / "renamed.h5")
    assert len(extract_features(moved, bank, texture="glcm").ids) == 8
    assert "0 samples to compute" in caplog.text


def test_missing_files_stop_it_unless_pruned(extract, data, tmp_path):
    extract()
    (data / "fine" / "p1x0_0.png").unlink()
    with pytest.raises(FeaturebankError, match=r"fine/p1x0_0\.png.*--prune"):
        extract()
    assert len(open_bank(tmp_path / "bank.h5").ids) == 8
    assert len(extract(prune=True).ids) == 7


def test_another_spec_never_joins_a_set(extract):
    first = extract().features("glcm")
    with pytest.raises(FeaturebankError, match=r"augment: 0 against 1.*--name"):
        extract(augment=1)
    extract(augment=1, name="augmented")
    bank = extract(preprocess="median,bbhe")
    assert list(bank.sets) == ["glcm", "augmented", "glcm@median-bbhe"]
    np.testing.assert_array_equal(bank.features("glcm"), first)
    assert not np.allclose(bank.features("glcm@median-bbhe"), first)


def test_a_changed_file_loses_its_stale_rows_in_other_sets(extract, data):
    extract()
    save(grainy("fine", 98), data / "coarse" / "p0x0_0.png")
    bank = extract(texture="glcm9")
    assert np.isnan(bank.features("glcm")[0]).all() and np.isfinite(bank.features("glcm")[1:]).all()
    assert bank.info()["details"]["glcm"]["rows"] == 7


def test_patients_and_labels_outlast_a_call_that_does_not_repeat_them(extract, data, tmp_path):
    files = sorted(data.rglob("*.png"))
    table = tmp_path / "table.csv"
    table.write_text(
        "file,label\n" + "".join(f"{f.name},{'xy'[n % 2]}\n" for n, f in enumerate(files))
    )
    extract(labels=table, group_pattern=r"/p(\d)")
    table.unlink()
    info = extract(texture="glcm9").info()
    assert (info["groups"], info["classes"]) == (2, {"x": 4, "y": 4})
    info = extract(forget=True).info()
    assert (info["groups"], info["classes"]) == (4, {"coarse": 4, "fine": 4})


def test_an_unreadable_file_is_recorded_or_stops_a_strict_run(extract, data, caplog):
    broken = data / "fine" / "broken.png"
    broken.write_bytes((data / "fine" / "p1x0_0.png").read_bytes()[:200])
    with pytest.raises(FeaturebankError, match=r"fine/broken\.png"):
        extract(strict=True)
    info = extract().info()
    assert info["samples"] == 8 and [s["id"] for s in info["skipped"]] == ["fine/broken.png"]
    assert info["skipped"][0]["reason"] in caplog.text
    save(grainy("fine", 5), broken)
    assert extract().info()["skipped"] == []


def test_a_machine_that_gives_other_features_is_refused(extract, data):
    with h5py.File(extract().path, "r+") as file:
        file["features/glcm/probe"][0] *= 1.05
    save(grainy("fine", 99), data / "fine" / "new.png")
    with pytest.raises(FeaturebankError, match="does not reproduce"):
        extract()


def test_another_programs_file_is_not_overwritten(extract, tmp_path):
    (tmp_path / "bank.h5").write_text("my notes")
    with pytest.raises(FeaturebankError, match="not a bank"):
        extract()
    assert (tmp_path / "bank.h5").read_text() == "my notes"


def test_masked_texture_ignores_the_outside_and_skips_missing_masks(extract, data):
    mask = np.zeros((48, 48), np.uint8)
    mask[12:36, 12:36] = 255
    altered = np.asarray(Image.open(data / "fine" / "p1x0_0.png")).copy()
    altered[:8] = 0
    save(altered, data / "fine" / "p1x0_1.png")
    for name in ("p1x0_0", "p1x0_1"):
        save(mask, data / "fine" / f"{name}_mask.png")
    save(0 * mask, data / "coarse" / "p0x0_0_mask.png")
    with pytest.raises(FeaturebankError, match=r"(?s)'coarse' would vanish.*--exclude coarse"):
        extract(masks=True)
    bank = extract(masks=True, exclude="coarse")
    assert bank.ids.tolist() == ["fine/p1x0_0.png", "fine/p1x0_1.png"]
    assert len(bank.index.skipped) == 2
    np.testing.assert_array_equal(*bank.features("glcm"))
    save(np.roll(mask, -10, axis=0), data / "fine" / "p1x0_1_mask.png")
    assert not np.allclose(*extract(masks=True).features("glcm"))


def test_a_volume_is_the_pool_of_its_frames(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data" / "v.npy", np.stack([grainy("fine", n) for n in range(12)]))

    def features(name, **options):
        return extract_features(
            tmp_path / "data", tmp_path / name, texture="glcm", jobs=1, **options
        )

    frames = features("frames.h5", per_frame=True)
    assert set(frames.groups) == {"v.npy"} and len(frames.ids) == 12
    for pool in (np.max, np.mean):
        pooled = features(f"{pool.__name__}.h5", pool=pool.__name__).features("glcm")[0]
        np.testing.assert_allclose(
            pooled, pool(frames.features("glcm"), axis=0), rtol=1e-4, atol=1e-5
        )


def test_three_shards_merged_equal_one_run(extract, tmp_path):
    shards = [extract(f"{n}.h5", shard=f"{n}/3", augment=1) for n in range(3)]
    with pytest.raises(FeaturebankError, match="Missing shards: 1/3"):
        merge_banks([shards[0], shards[2]], tmp_path / "merged.h5")
    assert_same_bank(merge_banks(shards, tmp_path / "merged.h5"), extract(augment=1))
    with pytest.raises(FeaturebankError, match="holds shard 0/3"):
        extract("0.h5", shard="1/3", augment=1)


@settings(max_examples=4)
@given(st.permutations(["glcm", "glcm9", 0, 1, 2]))
def test_files_and_sets_can_arrive_in_any_order(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("order")
    data = class_folders(folder / "data", count=1)

    def extract(name, texture):
        return extract_features(data, folder / name, texture=texture, augment=1, jobs=1)

    for step in steps:
        if isinstance(step, int):
            save(grainy("fine", step), data / "fine" / f"{'zam'[step]}.png")
        else:
            extract("grown.h5", step)
    for texture in ("glcm", "glcm9"):
        grown, fresh = extract("grown.h5", texture), extract("fresh.h5", texture)
    assert_same_bank(grown, fresh)


def test_named_columns_hold_when_only_the_table_is_repeated(extract, data, tmp_path):
    rows = [
        f"{file},{n // 2},{'mf'[n % 2]},x\n" for n, file in enumerate(sorted(data.rglob("*.png")))
    ]
    (table := tmp_path / "table.csv").write_text("file,animal,sex,label\n" + "".join(rows))
    extract(labels=table, group_column="animal", label_column="sex")
    for bank in (extract(labels=table, texture="glcm9"), extract()):
        assert (bank.info()["groups"], bank.info()["classes"]) == (4, {"f": 4, "m": 4})
        assert str(tmp_path) not in bank.index.choices


def test_another_folder_with_the_same_names_does_not_empty_a_set(extract, data):
    extract()
    class_folders(data, count=4, seed=1)
    with pytest.raises(FeaturebankError, match=r"'glcm' loses 8 rows.*--prune"):
        extract(texture="glcm9")
    assert list(extract(texture="glcm9", prune=True).sets) == ["glcm9"]


def test_features_made_elsewhere_stay_beside_new_ones(extract, data, tmp_path):
    ids = sorted(file.relative_to(data).as_posix() for file in data.rglob("*.png"))
    with h5py.File(tmp_path / "bank.h5", "w") as file:
        file.attrs.update(format=np.bytes_("featurebank"), format_version=1)
        file["samples/id"], file["features/mine/names"] = ids, ["size"]
        file["features/mine/values"] = np.arange(8.0)[:, None]
    assert extract().features("mine+glcm")[:, 0].tolist() == list(range(8))


def test_a_shard_may_be_empty_but_may_not_lack_a_set(extract, data, tmp_path):
    shards = [extract(f"{n}.h5", shard=f"{n}/2") for n in range(2)]
    shards[0] = extract("0.h5", shard="0/2", texture="glcm9")
    with pytest.raises(FeaturebankError, match="Shard 1/2 lacks glcm9"):
        merge_banks(shards, tmp_path / "all.h5")
    for id in shards[1].ids:
        (data / id).write_bytes(b"")
    shards[1] = extract("1.h5", shard="1/2", prune=True)
    info = merge_banks(shards, tmp_path / "all.h5").info()
    assert info["samples"] == len(shards[0].ids) == 8 - len(info["skipped"])
