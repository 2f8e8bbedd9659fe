import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.common import made_bank
from featurebank import (
    FeaturebankError,
    export_bank,
    extract_features,
    merge_banks,
    open_bank,
    sweep,
)
from featurebank.bank import reader
from featurebank.bank.workspace import writing
from tests.helpers import blobs, class_folders

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)


@given(st.data(), st.integers(1, 20), st.integers(1, 6))
def test_what_is_written_is_read_back(tmp_path_factory, data, rows, width):
    values = data.draw(
        arrays(np.float32, (rows, width), elements=st.floats(width=32, allow_nan=False))
    )
    labels, groups, sites = (
        data.draw(st.lists(TEXT, min_size=rows, max_size=rows)) for _ in range(3)
    )
    column, wanted = data.draw(TEXT), data.draw(st.lists(st.integers(0, rows - 1)))
    path = tmp_path_factory.mktemp("bank") / "b.h5"
    bank = open_bank(made_bank(path, values, labels, groups, columns={column: sites}))
    assert (bank.labels.tolist(), bank.groups.tolist()) == (labels, groups)
    assert bank.index.columns[column].tolist() == sites
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "rows_per_block", lambda *_: 3)
        np.testing.assert_array_equal(bank.features("made", np.array(wanted, int)), values[wanted])


def test_a_bank_written_by_plain_h5py_can_be_swept(tmp_path):
    values = np.random.default_rng(0).normal(size=(40, 3)) + np.repeat([0, 9], 20)[:, None]
    values[5] = np.nan
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.attrs.update(format="featurebank", format_version=1)
        file["samples/id"] = [f"{n:03}" for n in range(40)]
        file["samples/label"] = ["x"] * 20 + ["y"] * 20
        file["features/mine/values"] = values
        file["features/mine/names"] = ["a", "b", "c"]
    results = sweep(tmp_path / "b.h5", tmp_path / "out", heads="ridge", no_report=True)
    assert results.estimate.value == 1
    assert results.summary["data"]["left_out"] == {"lack some of these features": 1}


def truncate(path):
    path.write_bytes(path.read_bytes()[:3000])


def flip_a_feature(path):
    with h5py.File(path) as file:
        offset = file["features/made/values"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 40] ^= 1
    path.write_bytes(content)


def edit(change):
    def damage(path):
        other = shutil.copy(path, path.with_name("other.h5"))
        with h5py.File(path, "r+") as file:
            change(file, str(other))

    return damage


def link_outside(file, other):
    del file["features/made"]
    file["features/made"] = h5py.ExternalLink(other, "features/made")


def store_outside(file, other):
    del file["features/made/values"]
    file.create_dataset("features/made/values", (80, 10), "f4", external=[(other, 0, 3200)])


def map_outside(file, other):
    layout = h5py.VirtualLayout((80, 10), "f4")
    layout[:] = h5py.VirtualSource(other, "features/made/values", (80, 10))
    del file["features/made/values"]
    file.create_virtual_dataset("features/made/values", layout)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "is truncated"),
        (flip_a_feature, "is corrupted"),
        (lambda path: path.write_text("id,label"), "not an HDF5 file"),
        (edit(lambda file, _: file.attrs.pop("format")), "of another program"),
        (edit(lambda file, _: file.attrs.modify("format_version", 3)), "newer featurebank"),
        (edit(link_outside), "outside itself"),
        (edit(store_outside), "outside itself"),
        (edit(map_outside), "outside itself"),
    ],
)
def test_a_bad_bank_is_told_for_what_it_is(damage, message, tmp_path):
    path = blobs(tmp_path / "b.h5")
    damage(path)
    with pytest.raises(FeaturebankError, match=message):
        open_bank(path).features("made")


def test_a_second_writer_is_refused_while_readers_go_on(tmp_path):
    data = class_folders(tmp_path / "data", count=1)
    path = blobs(tmp_path / "b.h5")
    with writing(path):
        with pytest.raises(FeaturebankError, match="Another featurebank is writing"):
            extract_features(data, path, texture="glcm")
        assert open_bank(path).features("made").shape == (80, 10)


def test_a_reader_takes_no_lock_and_writes_nothing(tmp_path):
    fcntl = pytest.importorskip("fcntl")
    path = blobs(tmp_path / "b.h5")
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # HDF5's own lock would now fail, as it does on NFS
        assert open_bank(path).features("made").shape == (80, 10)
    assert list(tmp_path.iterdir()) == [path]


def test_rows_of_a_replaced_bank_are_never_paired_with_old_ids(tmp_path):
    bank = open_bank(blobs(tmp_path / "b.h5"))
    blobs(tmp_path / "b.h5", seed=1)
    with pytest.raises(FeaturebankError, match="rewritten"):
        bank.features("made")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_export_keeps_every_value(suffix, tmp_path):
    values, more = np.random.default_rng(0).normal(size=(2, 3, 2)).astype(np.float32)
    bank = made_bank(tmp_path / "b.h5", values, ["007", "-1", 'é,"'], more=more)
    export_bank(bank, output := tmp_path / f"table.{suffix}")
    if suffix == "npz":
        saved = np.load(output)
        labels, matrix, names = saved["label"], saved["values"], saved["names"]
    else:
        table = (
            pd.read_csv(output, dtype={"label": str})
            if suffix == "csv"
            else pd.read_parquet(output)
        )
        labels, matrix, names = (
            table["label"],
            table.iloc[:, 4:].to_numpy(np.float32),
            table.columns[4:],
        )
    assert list(labels) == ["007", "-1", 'é,"']
    assert list(names) == ["made/x0", "made/x1", "more/x0", "more/x1"]
    np.testing.assert_array_equal(matrix, np.hstack([values, more]))


def test_sites_merge_only_with_their_ids_kept_apart(tmp_path):
    def site(name, seed, **options):
        data = class_folders(tmp_path / name, count=2, seed=seed)
        path = tmp_path / f"{name}.h5"
        return extract_features(
            data, path, texture="glcm", group_pattern=r"/(p\w+?)_", jobs=1, **options
        )

    north, south, odd = site("north", 1), site("south", 2), site("odd", 3, pool="mean")
    with pytest.raises(FeaturebankError, match="--prefix"):
        merge_banks([north, south], tmp_path / "all.h5")
    with pytest.raises(FeaturebankError, match="pool: auto against mean"):
        merge_banks([north, odd], tmp_path / "all.h5", prefix=True)
    with pytest.raises(FeaturebankError, match="holds features that these banks lack"):
        merge_banks([north, south], odd, prefix=True)
    merged = merge_banks([south, north], tmp_path / "all.h5", prefix=True)
    assert merged.ids[0] == "north/coarse/p0x0_0.png" and merged.info()["groups"] == 4
    assert merged.index.columns["site"].tolist() == ["north"] * 4 + ["south"] * 4
    np.testing.assert_array_equal(
        merged.features("glcm"), np.vstack([b.features("glcm") for b in (north, south)])
    )


def test_no_flipped_bit_changes_what_is_read(tmp_path):
    data = class_folders(tmp_path / "data", count=1)
    path = extract_features(data, tmp_path / "b.h5", texture="glcm", group_pattern=r"(p\d)").path

    def contents():
        bank = open_bank(path)
        return bank.info(), bank.ids.tolist(), bank.index.choices, bank.features("glcm").tolist()

    whole, expected, refused = path.read_bytes(), contents(), 0
    heap = whole.index(b"GCOL")  # where HDF5 keeps text that no checksum covers
    places = [*np.random.default_rng(0).integers(0, len(whole), 150), *range(heap, heap + 50)]
    assert b"TREE" not in whole  # the older index of chunks, which has no checksum
    for place in [*places, whole.index(b'"size":256') + 9]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert contents() == expected
        except FeaturebankError:
            refused += 1
    assert refused > 20


def test_a_bank_that_is_open_in_h5py_still_opens(tmp_path):
    with h5py.File(blobs(tmp_path / "b.h5")):
        assert len(open_bank(tmp_path / "b.h5").ids) == 80


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_export_replaces_only_its_own_files(suffix, tmp_path):
    for _ in range(2):
        export_bank(blobs(tmp_path / "b.h5"), tmp_path / f"table.{suffix}")
    (tmp_path / f"table.{suffix}").write_text("id,label\n1,x\n")
    with pytest.raises(FeaturebankError, match="something else"):
        export_bank(tmp_path / "b.h5", tmp_path / f"table.{suffix}")


def test_feature_names_are_checked_against_stored_and_coming_sets(tmp_path):
    reader.check_features(["new", "new:final"], tmp_path / "none.h5", ["new"])
    reader.check_features(["made + new"], blobs(tmp_path / "b.h5"), ["new"])
    with pytest.raises(FeaturebankError, match="Did you mean 'made'"):
        reader.check_features(["new+mad"], tmp_path / "b.h5", ["new"])
