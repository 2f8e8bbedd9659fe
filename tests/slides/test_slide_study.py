"""From a folder of slides to a bank, a model, answers for patients and a heat map."""

import json
import shutil
import sys

import numpy as np
import openslide
import pandas as pd
import pytest
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch import nn

import featurebank
from featurebank import FeaturebankError, UsageError, extract_features
from featurebank.bank.parts import Parts
from featurebank.extract import pieces
from tests.helpers import assert_same_bank, cli, save
from tests.slides.making import KINDS, LABEL, compose, write_slide

# Its features are a tile's mean colour, from 0 to 1.
COLOUR = {"backbone": nn.AdaptiveAvgPool2d(1), "mean": 0, "std": 1}


@pytest.fixture(scope="module")
def sources(shared):
    folder = shared / "osteosarcoma"
    return [sorted((folder / name).glob("*.jpg"))[:6] for name in ("Non-Tumor", "Viable")]


@pytest.fixture(scope="module")
def tissue(sources):
    return compose(sources[0], [], 0.5, 0, tiles_across=10)[0]


def parts_of(bank):
    return list(bank.parts(next(iter(bank.sets))))


def test_the_real_slides_tiles_are_openslides_own(shared, tmp_path):
    bank = extract_features(shared / "slides", tmp_path / "b.h5", **COLOUR)
    [parts], [file] = parts_of(bank), (shared / "slides").iterdir()
    with openslide.OpenSlide(file) as slide:
        corners = np.rint(parts.places[:, 2:] * slide.dimensions - 112).astype(int).tolist()
        tiles = np.array([slide.read_region(corner, 0, (224, 224)) for corner in corners])
    colours = np.where(tiles[..., 3:] > 0, tiles[..., :3], 255).mean((1, 2)) / 255
    assert len(corners) > 50 and parts.kind == "tiles"
    np.testing.assert_allclose(parts.values, colours, atol=0.003)
    np.testing.assert_allclose(bank.features("AdaptiveAvgPool2d")[0], colours.mean(0), atol=1e-5)


def test_every_format_is_one_sample_and_no_label_is_read(tissue, tmp_path):
    kinds = KINDS.keys() - {"stripped"}
    for kind in kinds:
        write_slide(tmp_path / "data" / kind / KINDS[kind], tissue, 0.5, kind)
    save(np.full((600, 600, 3), LABEL, np.uint8), tmp_path / "data/svs/label.png")
    (tmp_path / "data/broken.svs").write_bytes(b"II*\0 and no more")
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", ungrouped=True, **COLOUR)
    assert {id.partition("/")[0] for id in bank.ids} == kinds and len(bank.ids) == len(kinds)
    assert list(bank.index.skipped) == ["broken.svs"]
    assert np.ptp(bank.features("AdaptiveAvgPool2d"), axis=0).max() < 0.02
    assert np.ptp([len(parts.codes) for parts in parts_of(bank)]) <= 2


def test_no_label_is_read_as_a_slide_or_as_a_picture(tissue, tmp_path):
    data, label = tmp_path / "data", np.full((600, 600, 3), LABEL, np.uint8)
    write_slide(data / "a.ome.tif", tissue, 0.5, "ome")
    names = "a_macro.tif", "a overview.TIF", "a_thumb.jpg", "a_thumbnail.png", "a_barcode.tif"
    for name in (*names, "Label_a.tif", "a_label_image.tif", "labels/a.tif"):
        save(label, data / name)
    bank = extract_features(data, tmp_path / "a.h5", pixel_microns=0.5, **COLOUR)
    assert bank.ids.tolist() == ["a.ome.tif"]
    listed = [data / "a.ome.tif", save(tissue[:99, :99], data / "picture.png")]
    assert list(extract_features(listed, tmp_path / "c.h5", **COLOUR).index.skipped) == [
        "picture.png"
    ]
    bank = extract_features(data, tmp_path / "b.h5", tile_microns=0, **COLOUR)
    assert bank.ids.tolist() == ["picture.png"] and "whole-slide" in bank.index.skipped["a.ome.tif"]


def test_pictures_named_after_their_class_are_slides_and_a_label_has_a_reason(tissue, tmp_path):
    for name in ("a_label0.png", "b_label1.png", "c.png", "c_thumbnail.png"):
        save(tissue, tmp_path / "data" / name)
    bank = extract_features(
        tmp_path / "data", tmp_path / "b.h5", pixel_microns=0.5, tiles=1, **COLOUR
    )
    assert (len(bank.ids), list(bank.index.skipped)) == (3, ["c_thumbnail.png"])


@pytest.mark.parametrize("kept", [0, 300])
def test_a_dicom_slide_is_not_read_from_a_coarser_level_than_it_had(kept, tissue, tmp_path):
    data = tmp_path / "data"
    for name, level in (("whole", None), ("finest", -1), ("coarsest", -3)):
        write_slide(data / name, tissue, 0.5, "dicom")
        if level:
            file = sorted((data / name).iterdir())[level]
            file.write_bytes(file.read_bytes()[:kept])
    bank = extract_features(data, tmp_path / "b.h5", **COLOUR)
    assert bank.ids.tolist() == ["coarsest", "whole"]
    assert "its finest level may be the damaged" in bank.index.skipped["finest"]


def test_a_table_names_slides_without_their_endings(tissue, tmp_path):
    uuid = "6F3A2B1C-11D2-4A55-8B1E-0123456789AB"
    for number, name in enumerate(["{}.ome.tif", f"{{}}.{uuid}.tif"]):
        ids = ["TCGA-A1-A0SB-01Z-00-DX1", "TCGA-A1-A0SB-01Z-00-DX2"]
        for id in ids:
            write_slide(tmp_path / str(number) / name.format(id), tissue, 0.5)
        table = pd.DataFrame({"slide_id": ids, "label": ["a", "b"]})[::-1]
        bank = extract_features(
            tmp_path / str(number), tmp_path / f"{number}.h5", labels=table, tiles=1, **COLOUR
        )
        assert bank.labels.tolist() == ["a", "b"]


def test_a_pixel_size_is_never_guessed_and_the_bank_remembers_it(sources, tmp_path, caplog):
    data, bank = tmp_path / "data", tmp_path / "b.h5"
    write_slide(data / "fine.tif", compose(sources[0], [], 0.25, 0, 5)[0], None)
    with pytest.raises(FeaturebankError, match="--pixel-microns"):
        extract_features(data, bank, **COLOUR)
    write_slide(data / "coarse.tif", compose(sources[0], [], 0.5, 0, 5)[0], 0.5)
    assert "--pixel-microns" in extract_features(data, bank, **COLOUR).index.skipped["fine.tif"]
    caplog.set_level("INFO")
    coarse, fine = parts_of(extract_features(data, bank, pixel_microns=0.25, **COLOUR))
    assert "1 samples to compute, 1 already done" in caplog.text
    np.testing.assert_allclose(fine.values, coarse.values, atol=0.02)
    assert len(extract_features(data, bank, **COLOUR).ids) == 2
    assert "0 samples to compute, 2 already done" in caplog.text


def test_blur_is_left_out_and_fewer_tiles_can_be_sampled(tissue, tmp_path):
    blurred = gaussian_filter(tissue, (12, 12, 0))
    half = np.where(np.arange(tissue.shape[1])[:, None] < 1120, tissue, blurred)
    for name, pixels in (("half", half), ("sharp", tissue)):
        write_slide(tmp_path / "data" / f"{name}.tif", pixels, 0.5)
    half, sharp = parts_of(extract_features(tmp_path / "data", tmp_path / "a.h5", **COLOUR))
    assert (half.places[:, 2] < 0.5).sum() == (sharp.places[:, 2] < 0.5).sum()
    assert (half.places[:, 2] > 0.5).sum() < (sharp.places[:, 2] > 0.5).sum() / 4
    _, some = parts_of(extract_features(tmp_path / "data", tmp_path / "b.h5", tiles=9, **COLOUR))
    assert len(some.codes) == 9 and set(map(tuple, some.places)) < set(map(tuple, sharp.places))


def test_a_kill_costs_one_slide_and_a_cluster_gives_the_same_bank(
    tissue, tmp_path, monkeypatch, caplog
):
    for number in range(3):
        write_slide(tmp_path / "data" / f"{number}.tif", np.rot90(tissue, number).copy(), 0.5)
    options, add = {"texture": "glcm", "size": 32, "pool": "max"}, pieces.PieceWriter.add

    def dying(writer, row):
        if row.id == "2.tif":
            monkeypatch.setattr(pieces.PieceWriter, "flush", None)  # a kill saves nothing more
            raise SystemExit
        add(writer, row)

    monkeypatch.setattr(pieces.PieceWriter, "add", dying)
    with pytest.raises(TypeError):
        extract_features(tmp_path / "data", tmp_path / "a.h5", **options)
    monkeypatch.undo()
    caplog.set_level("INFO")
    resumed = extract_features(tmp_path / "data", tmp_path / "a.h5", **options)
    assert "1 samples to compute, 2 already done" in caplog.text
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **settings) as cluster:
        options["cluster"] = cluster.scheduler_address
        assert_same_bank(resumed, extract_features(tmp_path / "data", tmp_path / "b.h5", **options))


def test_a_pyramid_stays_a_picture_where_it_was_one(tissue, tmp_path):
    write_slide(tmp_path / "data/a.tif", tissue[:600, :600], None)
    options = {"output": tmp_path / "b.h5", "texture": "glcm"}
    first = extract_features(tmp_path / "data", tile_microns=0, **options).features("glcm")
    shutil.copy(tmp_path / "data/a.tif", tmp_path / "data/b.tif")
    again = extract_features(tmp_path / "data", **options)
    np.testing.assert_array_equal(again.features("glcm"), first[[0, 0]])


@pytest.mark.parametrize("options", [{"per_frame": True}, {"frames": 3}, {"pool": "even:4"}])
def test_options_for_volumes_are_refused(options, shared, tmp_path):
    with pytest.raises(UsageError, match=r"not for slides|mean or max"):
        extract_features(shared / "slides", tmp_path / "b.h5", texture="glcm", **options)


def test_without_the_extra_the_message_gives_the_install_command(shared, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openslide", None)
    with pytest.raises(FeaturebankError, match=r'pip install "featurebank\[slides\]"'):
        extract_features(shared / "slides", tmp_path / "b.h5", texture="glcm")


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_joined_runs_keep_their_values_within_two_roundings(lengths, seed):
    values = np.random.default_rng(seed).normal(size=(sum(lengths), 3)).astype(np.float32)
    runs = [
        Parts.of("tiles", own, np.zeros((len(own), 4)))
        for own in np.split(values, np.cumsum(lengths)[:-1])
    ]
    assert (np.abs(Parts.joined(runs).values - values) <= np.ptp(values, axis=0) / 255 + 1e-5).all()


def test_a_study_gives_answers_for_patients_and_evidence_on_the_tumour(sources, tmp_path):
    rows, boxes = [], {}
    for number in range(24):
        name, sick, microns = f"S{number:02}", number // 2 % 2, (1.0, 2.0)[number % 2]
        pixels, boxes[name] = compose(sources[0], sources[1] * sick, microns, number, 7)
        write_slide(tmp_path / "slides" / f"{name}.tif", pixels, microns)
        rows.append([f"P{number // 2}", name, ("normal", "tumour")[sick]])
    table = pd.DataFrame(rows, columns=["case_id", "slide_id", "label"])
    table.to_csv(tmp_path / "cases.csv", index=False)
    options = ["--backbone=resnet18", "--size=64", "--heads=attention", "--folds=3", "--thumbnails"]
    done = cli("run", "slides", "--labels=cases.csv", "-o", "out", *options, cwd=tmp_path)
    assert "12 patients" in done.stdout and "Per patient" in done.stdout
    assert "per slide, on new patients" in done.stdout
    scored = pd.read_csv(tmp_path / "out/predictions.csv")
    assert scored.groupby("patient")[["fold", "patient_predicted"]].nunique().max().max() == 1
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "tiles of 112 µm" in report and "Green marks the tiles" in report

    answers = featurebank.predict(
        tmp_path / "out", tmp_path / "slides", labels=tmp_path / "cases.csv"
    )
    assert answers["patient"].tolist() == table["case_id"].tolist()
    means = answers.groupby("patient")["p_tumour"].transform("mean")
    np.testing.assert_allclose(answers["patient_p_tumour"], means, atol=1e-6)

    files = [tmp_path / "slides" / f"{name}.tif" for name, box in boxes.items() if box]
    found = featurebank.explain(tmp_path / "out", files, tmp_path / "why")
    left, top, right, bottom = np.array([box for box in boxes.values() if box]).T
    assert (found["x"].between(left, right) & found["y"].between(top, bottom)).mean() >= 0.75
    outlines = json.loads((tmp_path / "why/S02.tif.evidence.geojson").read_text())["features"]
    strongest = next(each for each in outlines if each["properties"].get("name") == "1")
    centre = (
        np.mean(strongest["geometry"]["coordinates"][0][:4], axis=0) / Image.open(files[0]).size
    )
    np.testing.assert_allclose(centre, found.loc[0, ["x", "y"]].astype(float), atol=1e-4)
