"""Images, labels, groups, folds and modules as a Python program holds them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import featurebank
from featurebank import FeaturebankError, ImageFeatures, UsageError, extract_features
from featurebank.extract.encoders import network_encoder, weights
from tests import exams
from tests.helpers import grainy, save

Y = np.array(["fine", "coarse"]).repeat(2)[np.arange(24) % 4]
PATIENTS = np.arange(24) // 2
X = np.stack([grainy(kind, n) for n, kind in enumerate(Y)])
QUICK = {"heads": "ridge", "no_report": True}


def small_module(seed=0, channels=3):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Conv2d(channels, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(8))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Their names sort otherwise than they are listed."""
    folder = tmp_path_factory.mktemp("files")
    return [
        save(image, folder / f"scan{'zyxwvutsrqponmlkjihgfedc'[n]}.png")
        for n, image in enumerate(X)
    ]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    file = tmp_path_factory.mktemp("bank") / "b.h5"
    return extract_features(X, file, labels=Y, groups=PATIENTS, texture="glcm")


@pytest.fixture(scope="module")
def model(bank, tmp_path_factory):
    return featurebank.sweep(bank, tmp_path_factory.mktemp("out"), **QUICK).model


FORMS = {
    "paths": lambda paths: paths,
    "a column of paths": lambda paths: pd.Series(map(str, paths), index=range(30, 6, -1)),
    "PIL": lambda paths: (Image.open(path) for path in paths),
    "channels last": lambda _: X[..., None].repeat(3, 3),
    "a tensor from 0 to 1": lambda _: torch.from_numpy(X)[:, None] / 255,
    "integers": lambda _: X.astype(int),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_in_the_order_given(form, paths, bank, model, tmp_path):
    other = extract_features(FORMS[form](paths), tmp_path / "b.h5", labels=list(Y), texture="glcm")
    np.testing.assert_allclose(other.features("glcm"), bank.features("glcm"), rtol=1e-5)
    assert other.labels.tolist() == Y.tolist()
    expected = model.answer(bank.features("glcm"))[1]
    np.testing.assert_allclose(model.predict_proba(FORMS[form](paths)), expected, atol=1e-4)


@settings(max_examples=3, phases=[Phase.generate])
@given(order=st.permutations(range(24)))
def test_a_table_that_names_the_files_may_be_in_any_order(order, paths, tmp_path_factory):
    table = pd.DataFrame({"file": [p.name for p in paths], "dx": Y, "patient": PATIENTS}).iloc[
        order
    ]
    file = tmp_path_factory.mktemp("order") / "b.h5"
    bank = extract_features(paths, file, labels=table, texture="glcm")
    assert bank.labels.tolist() == Y.tolist() and len(set(bank.groups)) == 12
    by_name = table.set_index("file")["dx"]
    bank = extract_features(paths[0].parent, file, labels=by_name, texture="glcm", forget=True)
    assert bank.labels.tolist() == Y[::-1].tolist()


def test_a_shuffled_frame_follows_the_images_by_position(tmp_path):
    table = pd.DataFrame({"id": range(24), "label": Y, "patient": PATIENTS}).sample(
        frac=1, random_state=0
    )
    bank = extract_features(X[table.index], tmp_path / "b.h5", labels=table, texture="glcm")
    assert bank.labels.tolist() == table["label"].tolist()
    assert bank.groups.tolist() == table["patient"].astype(str).tolist()


@pytest.mark.parametrize("name", ["image{}.png", "scans/Image{}.png"])
def test_arrays_are_not_matched_to_files_that_are_named_like_their_ids(name, tmp_path):
    numbers = range(name != "image{}.png", 24 + (name != "image{}.png"))
    table = pd.DataFrame({"file": sorted(map(name.format, numbers)), "label": Y.astype(bytes)})
    bank = extract_features(X, tmp_path / "b.h5", labels=table, texture="glcm")
    assert bank.labels.tolist() == Y.tolist()
    table.assign(label=Y).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(FeaturebankError, match="No id in column 'file'"):
        extract_features(X, tmp_path / "c.h5", labels=tmp_path / "t.csv", texture="glcm")


@pytest.mark.parametrize("odd", ["", "image24"])
def test_a_table_of_nearly_all_the_arrays_ids_is_not_taken_by_position(odd, bank, tmp_path):
    table = pd.DataFrame({"id": bank.ids, "label": Y})[::-1]
    named = extract_features(X, tmp_path / "b.h5", labels=table, texture="glcm")
    assert named.labels.tolist() == Y.tolist()
    with pytest.raises(FeaturebankError, match=f"but also '{odd}'"):
        extract_features(X, tmp_path / "c.h5", labels=table.replace("image0", odd), texture="glcm")


def test_a_file_that_is_listed_twice_has_one_label_and_one_patient(paths, tmp_path):
    table = pd.DataFrame({"file": [p.name for p in paths], "dx": Y, "patient": PATIENTS})[::-1]
    bank = extract_features(paths + paths[:3], tmp_path / "b.h5", labels=table, texture="glcm")
    assert bank.labels.tolist() == [*Y, *Y[:3]]
    assert bank.groups.astype(int).tolist() == [*PATIENTS, *PATIENTS[:3]]


def test_folds_that_name_test_samples_are_not_cut_in_silence(bank, tmp_path, caplog):
    split = np.where(PATIENTS < 10, "train", "test")
    table = pd.DataFrame({"label": Y, "patient": PATIENTS, "split": split})
    featurebank.sweep(bank, tmp_path, labels=table, folds=PATIENTS // 2 % 3, **QUICK)
    assert "names 4 samples of the test split" in caplog.text


def test_a_volume_is_read_as_its_file_would_be(tmp_path):
    volumes = [grainy("fine", n, (48, 48, count)) for n, count in enumerate((2, 20, 60))]
    for number, volume in enumerate(volumes):
        np.save(tmp_path / f"{number}.npy", volume)
    first = [np.moveaxis(volume, 2, 0)[..., None] for volume in volumes]
    rows = [
        extract_features(data, tmp_path / f"{n}.h5", texture="glcm", pool="mean").features("glcm")
        for n, data in enumerate((tmp_path, volumes, first))
    ]
    np.testing.assert_array_equal(rows[1:], [rows[0]] * 2)


@pytest.mark.parametrize(
    ("axis", "frame", "counts"), [(2, (48, 48), (20, 30, 60, 48)), (0, (48, 40), (9, 12, 20, 48))]
)
def test_a_lone_array_of_unclear_shape_is_sliced_as_its_set_was(axis, frame, counts, tmp_path):
    stacks = [grainy(kind, n, (counts[n % 4], *frame)) for n, kind in enumerate(Y[:12])]
    volumes, plain = [np.moveaxis(each, 0, axis) for each in stacks], [s[..., None] for s in stacks]
    clips = [stack.repeat(3, axis=3) for stack in plain]  # colour leaves no doubt
    expected = ImageFeatures(texture="glcm", pool="mean").fit_transform(clips)
    found = ImageFeatures(texture="glcm", pool="mean").fit_transform(
        [v[..., None] for v in volumes]
    )
    np.testing.assert_array_equal(found, expected)
    files = [tmp_path / f"{'abcdefghijkl'[n]}.npy" for n in range(12)]
    for file, volume in zip(files, volumes, strict=True):
        np.save(file, volume)
    step = ImageFeatures(texture="glcm", pool="mean").fit(volumes)
    np.testing.assert_array_equal(step.transform([volumes[3]]), expected[[3]])

    options = {"texture": "glcm", "pool": "mean", "labels": Y[:12], "ungrouped": True}
    bank = extract_features(files, tmp_path / "b.h5", **options)
    np.testing.assert_array_equal(bank.features("glcm"), expected)
    featurebank.sweep(bank, tmp_path / "out", folds=2, **QUICK)
    model = featurebank.load_model(tmp_path / "out" / "model.fbm")
    answers = [featurebank.predict(model, each)["p_fine"] for each in (tmp_path, files[3])]
    assert answers[1][0] == pytest.approx(answers[0][3], abs=1e-6)


def test_how_arrays_are_sliced_owes_nothing_to_a_banks_past(tmp_path):
    def extracted(name, *shapes):
        volumes = [grainy("fine", n, shape) for n, shape in enumerate(shapes)]
        return extract_features(volumes, tmp_path / name, texture="glcm", pool="mean")

    for _ in range(2):  # nothing settles these, and the second call must still know them
        assert len(extracted("unclear.h5", (40, 48, 32), (40, 48, 32)).ids) == 2
    last = extracted("last.h5", (48, 48, 20), (48, 48, 30))
    first = extracted("first.h5", (20, 40, 40), (30, 40, 40))
    first = extracted("first.h5", (20, 40, 40), (30, 40, 40), (9, 32, 32))
    merged = featurebank.merge_banks([last, first], tmp_path / "merged.h5", prefix=True)
    assert merged.sets["glcm"].spec.reading.slicings == (
        ("slices first", 32, 32),
        ("slices first", 40, 40),
        ("slices last", 48, 48),
    )


def test_square_frames_of_another_size_overrule_the_order_of_training():
    step = ImageFeatures(texture="glcm", pool="mean").fit([grainy("fine", 0, (48, 48, 20))])
    volume = grainy("fine", 1, (30, 48, 48))
    clip = volume[..., None].repeat(3, axis=3)
    np.testing.assert_array_equal(step.transform([volume]), step.transform([clip]))


def test_threads_that_share_a_network_get_their_own_answers():
    step = ImageFeatures(backbone="resnet18", size=64, precision="fp32").fit(X[:1])
    expected = [step.transform([image]) for image in X]
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda image: step.transform([image]), [*X] * 20))
    np.testing.assert_array_equal(found, expected * 20)


@pytest.mark.parametrize("shape", [(40, 50, 4), (5, 40, 50, 3)])
def test_torchs_rgba_picture_and_clip_keep_their_colours(shape, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    forms = [pixels, torch.from_numpy(pixels).movedim(-1, -3)]
    last, first = extract_features(forms, tmp_path / "b.h5", texture="glcm").features("glcm")
    np.testing.assert_array_equal(first, last)


def test_a_second_batch_of_arrays_does_not_replace_the_first(tmp_path):
    first = extract_features(X[:6], file := tmp_path / "b.h5", texture="glcm").features("glcm")
    with pytest.raises(FeaturebankError, match="old and new ones together"):
        extract_features(X[5:], file, texture="glcm")
    np.testing.assert_array_equal(featurebank.open_bank(file).features("glcm"), first)
    assert len(extract_features(X, file, texture="glcm").ids) == 24
    assert len(extract_features(255 - X[6:], file, texture="glcm", prune=True).ids) == 18


def test_other_arrays_do_not_inherit_labels_or_patients(tmp_path):
    extract_features(X, tmp_path / "b.h5", labels=Y, groups=PATIENTS, texture="glcm")
    same = extract_features(X, tmp_path / "b.h5", texture="glcm9")
    assert same.labels.tolist() == Y.tolist() and len(set(same.groups)) == 12
    other = extract_features(X[::-1], tmp_path / "b.h5", texture="glcm")
    assert set(other.labels) == set(other.groups) == {""}


def test_a_list_of_dicom_series_keeps_its_patients(tmp_path):
    exams.dicom_tree(tmp_path / "export", patients=4, slices=2)
    whole = extract_features(tmp_path / "export", tmp_path / "a.h5", texture="glcm")
    folders = [tmp_path / "export" / id for id in whole.ids[::-1]]
    listed = extract_features(folders, tmp_path / "b.h5", texture="glcm")
    np.testing.assert_array_equal(listed.features("glcm")[::-1], whole.features("glcm"))
    assert listed.groups[::-1].tolist() == whole.groups.tolist()


def test_a_sweep_takes_other_labels_and_groups(bank, tmp_path):
    marks = np.c_[Y == "fine", PATIENTS < 6]
    results = featurebank.sweep(bank, tmp_path, labels=marks, group_column=PATIENTS // 2, **QUICK)
    assert results.model.target.name == "multilabel"
    assert (
        results.predictions.set_index("id")["fold"][bank.ids].groupby(PATIENTS // 2).nunique().max()
        == 1
    )


PAIRS = list(GroupKFold(3).split(X, Y, PATIENTS))


@pytest.mark.parametrize("form", ["pairs", "generator", "numbers", "splitter"])
def test_given_folds_are_the_ones_used(form, bank, tmp_path):
    numbers = sum(n * np.isin(range(24), held_out) for n, (_, held_out) in enumerate(PAIRS))
    folds = {
        "pairs": PAIRS,
        "generator": iter(PAIRS),
        "numbers": numbers,
        "splitter": GroupKFold(3),
    }
    results = featurebank.sweep(bank, tmp_path, folds=folds[form], **QUICK)
    used = results.predictions.set_index("id").loc[bank.ids, "fold"].astype(int)
    assert used.groupby(PATIENTS).nunique().max() == 1 and used.nunique() == 3
    assert form == "splitter" or used.tolist() == numbers.tolist()
    assert "folds that were supplied" in results.methods


@pytest.mark.parametrize("names", [["none", "mild", "bad, very"], [3, 1, 2], [0.0, 1.0, 2.0]])
def test_a_categoricals_categories_can_order_the_grades(names, bank, tmp_path):
    grades = pd.Series(pd.Categorical.from_codes(PATIENTS % 3, names, ordered=True))
    given = {"labels": grades, "order": grades.cat.categories}
    featurebank.sweep(bank, tmp_path, folds=2, **given, **QUICK)
    expected = tuple(str(name).removesuffix(".0") for name in names)
    assert featurebank.load_model(tmp_path / "model.fbm").classes == expected


def test_a_frame_of_marks_holds_findings_under_their_names(bank, tmp_path):
    frame = pd.DataFrame({"mass": PATIENTS % 2, "effusion": PATIENTS < 6})
    model = featurebank.sweep(bank, tmp_path, labels=frame, folds=2, **QUICK).model
    assert model.classes == ("mass", "effusion")


def test_rows_in_another_order_than_the_banks_are_refused(bank):
    frame = pd.DataFrame({"label": Y, "patient": PATIENTS})
    assert len(featurebank.cv_folds(bank, labels=frame, folds=2)) == 2
    with pytest.raises(FeaturebankError, match="another order"):
        featurebank.cv_folds(bank, labels=frame.sample(frac=1, random_state=0))


def test_one_volume_gets_one_answer_from_a_model_of_volumes(tmp_path):
    volumes = np.stack([grainy(kind, n, (6, 32, 32)) for n, kind in enumerate(Y[:12])])
    options = {"labels": Y[:12], "ungrouped": True, "texture": "glcm", "folds": 2}
    model = featurebank.run_recipe(volumes, tmp_path, **options, **QUICK).model
    expected = model.predict_proba(volumes[:2])
    assert len(expected) == 2
    for one in volumes[0], volumes[0][..., None], np.moveaxis(volumes[0], 0, 2):
        np.testing.assert_allclose(model.predict_proba(one), expected[:1], atol=1e-6)


def test_a_skipped_file_shifts_no_label_and_no_fold(paths, tmp_path):
    (broken := paths[0].parent.with_name("broken.png")).write_text("no picture")
    options = {"labels": Y, "groups": PATIENTS, "folds": PAIRS + PAIRS[::-1], "texture": "glcm"}
    results = featurebank.run_recipe([broken, *paths[1:]], tmp_path, **options, **QUICK)
    table = results.predictions.assign(name=lambda t: t["id"].str.rpartition("/")[2])
    assert set(table[table["fold"] == "0"]["name"]) == {paths[n].name for n in PAIRS[0][1] if n}
    assert dict(zip(table["name"], table["label"], strict=True)).items() < {
        (path.name, label) for path, label in zip(paths, Y, strict=True)
    }
    assert "2 repeats of 3-fold" in str(results)
    with pytest.raises(FeaturebankError, match=r"Cannot use broken\.png"):
        results.model.predict([broken])


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (KFold(3, shuffle=True, random_state=0), "would not hold for new patients"),
        (list(ShuffleSplit(3, random_state=0).split(X)), "would not hold for new patients"),
        (PAIRS[:1], "2 to 200 folds"),
        (PAIRS + PAIRS[:1], "any repeat must"),
        ([([0], [99]), ([1], [2])], "positions among the 24 samples"),
        ([0, 1], "24 samples, but `folds` has 2"),
        (list(Y), "has no (fine|coarse) to train on"),
    ],
)
def test_folds_that_leak_or_do_not_fit_are_refused(folds, message, bank, tmp_path):
    with pytest.raises(FeaturebankError, match=message):
        featurebank.sweep(bank, tmp_path, folds=folds, **QUICK)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_module_is_run_frozen_and_left_as_it_was(channels, tmp_path):
    module, options = small_module(channels=channels), {"size": 48, "mean": 0.5, "std": 0.25}
    bank = extract_features(X, tmp_path / "b.h5", backbone=module, **options)
    assert module.training and module[0].weight.requires_grad and not module[1].running_mean.any()
    x = (torch.from_numpy(X)[:, None].repeat(1, channels, 1, 1) / 255 - 0.5) / 0.25
    expected = module.eval()(x).mean((2, 3)).detach()
    np.testing.assert_allclose(bank.features("Sequential:final"), expected, atol=1e-4)
    assert bank.has_parts("Sequential")


def test_a_model_keeps_its_module_loaded_and_asks_for_it_elsewhere(tmp_path, monkeypatch):
    options = {"backbone": [small_module(0), small_module(1)], "features": "Sequential-2"}
    model = featurebank.run_recipe(X, tmp_path, labels=Y, size=48, **options, **QUICK).model
    first = [model.predict(X[0]), model.predict(X[:4])]
    weights._modules.clear()
    with pytest.raises(FeaturebankError, match="as weights=module"):
        featurebank.predict(tmp_path, X)
    with pytest.raises(FeaturebankError, match="module given differs"):
        featurebank.predict(tmp_path, X, weights=small_module(0))
    copied = pickle.loads(pickle.dumps(model))
    assert copied.predict(X[:4], weights=small_module(1)).tolist() == first[1].tolist()
    monkeypatch.setattr(network_encoder, "open_runtime", None)
    assert model.predict(Image.fromarray(X[2])).tolist() == first[1][2:3].tolist()


def test_a_module_whose_code_has_changed_is_not_taken_for_the_old_one(tmp_path):
    extract_features(X[:2], tmp_path / "b.h5", backbone=(module := small_module()), size=48)
    module[3].kernel_size = 2
    with pytest.raises(FeaturebankError, match="its code has changed"):
        extract_features(X[:2], tmp_path / "b.h5", backbone=module, size=48)


def test_a_module_keeps_to_the_cores_given(tmp_path):
    class Threads(nn.Module):
        def forward(self, x):
            return x.new_full((len(x), 1), torch.get_num_threads())

    usual = torch.get_num_threads()
    torch.set_num_threads(3)
    bank = extract_features(X[:1], tmp_path / "b.h5", backbone=Threads(), size=32, jobs=2)
    after = torch.get_num_threads()
    torch.set_num_threads(usual)
    assert (bank.features("Threads").item(), after) == (2, 3)


def test_a_module_that_mixes_its_images_is_refused(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, track_running_stats=False))
    with pytest.raises(UsageError, match="by the images beside it"):
        extract_features(X[:2], tmp_path / "b.h5", backbone=module, size=48)


def test_the_transformer_gives_a_banks_rows_in_any_pipeline(bank, paths):
    step = ImageFeatures(texture="glcm").set_output(transform="pandas")
    table = pickle.loads(pickle.dumps(step.fit(X))).transform([*paths, paths[0]])
    np.testing.assert_array_equal(table[:-1], bank.features("glcm"))
    assert list(table) == bank.names("glcm") and len(table) == 25
    step = ImageFeatures(small_module(), size=48)
    pipeline = make_pipeline(step, StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, X, Y, cv=PAIRS[:2]).min() == 1


def test_what_a_notebook_shows_stays_text(tmp_path):
    labels = np.where(Y == "fine", "<b>fine", "coarse")
    results = featurebank.run_recipe(X, tmp_path, labels=labels, texture="glcm", **QUICK)
    shown = results._repr_html_(), featurebank.open_bank(tmp_path)._repr_html_()
    assert all("<table" in each and "<b>" not in each for each in shown)
    assert "Warning: " in shown[0] and "&lt;b&gt;fine" in shown[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b, m: extract_features(5), "`data` cannot be"),
        (lambda b, m: extract_features(None), "`data` cannot be"),
        (lambda b, m: extract_features([(X[0], "a")]), "`data` cannot be a tuple"),
        (lambda b, m: extract_features(pd.DataFrame({"a": [1]})), "cannot be a DataFrame"),
        (lambda b, m: extract_features(np.ones((9, 40))), "`import_features`"),
        (lambda b, m: extract_features([]), "holds no images"),
        (lambda b, m: extract_features(["gone.png"]), "no folder or file at gone.png"),
        (lambda b, m: extract_features(X, 5), "`output` cannot be"),
        (lambda b, m: extract_features(X, labels=Y[:5]), "24 samples but 5 rows"),
        (lambda b, m: extract_features(X, labels=Y, groups=[1]), "differ in length"),
        (lambda b, m: extract_features(X, labels=Y, groups="patient"), "`group_column` names"),
        (lambda b, m: extract_features(X, labels=5), "--labels cannot be"),
        (lambda b, m: extract_features(b.path.parent, labels=Y), "no order"),
        (lambda b, m: extract_features(X, backbone=nn.Linear), "the class Linear"),
        (lambda b, m: extract_features(X, backbone=len), "torch.nn.Module"),
        (lambda b, m: extract_features(X, backbone=nn.Linear(2, 2)), "should turn a batch"),
        (lambda b, m: extract_features(X, labels=[["a"], ["a", "b"]]), "Several findings"),
        (lambda b, m: extract_features(torch.utils.data.DataLoader(X, 8)), "DataLoader"),
        (lambda b, m: featurebank.sweep(b, folds=KFold), "cannot split"),
        (
            lambda b, m: featurebank.sweep(
                b, heads=FrozenEstimator(LogisticRegression().fit(X[:, 0], Y))
            ),
            "is frozen",
        ),
        (lambda b, m: featurebank.sweep(X), "`bank` cannot be"),
        (lambda b, m: featurebank.sweep(b, heads=LogisticRegression), "the class Logistic"),
        (lambda b, m: featurebank.sweep(b, heads=[StandardScaler()]), "classifiers"),
        (lambda b, m: featurebank.tune_head(b, LogisticRegression()), "with `heads`"),
        (lambda b, m: featurebank.predict(LogisticRegression(), X), "`model` cannot be"),
        (lambda b, m: featurebank.merge_banks([1, 2], "m.h5"), "cannot be"),
        (lambda b, m: m.predict(b.features("glcm")), "`model.predict_features`"),
        (lambda b, m: m.predict_features(["a.png"]), "`predict` takes images"),
        (lambda b, m: ImageFeatures().transform(X), "`fit` before"),
    ],
)
def test_a_wrong_type_gets_our_own_error(call, message, bank, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FeaturebankError, match=message):
        call(bank, model)


def test_names_and_positions_are_never_mixed_up(paths, bank, tmp_path):
    names, order = [path.name for path in paths], np.random.default_rng(0).permutation(24)
    table = pd.DataFrame({"accession": [path.stem for path in paths], "label": Y})

    def read(images, **options):
        return extract_features(
            images, tmp_path / "b.h5", texture="glcm", forget=True, prune=True, **options
        )

    assert read(paths, labels=table.iloc[order]).labels.tolist() == Y.tolist()
    assert read(paths, labels=table, groups=PATIENTS).groups.tolist() == bank.groups.tolist()
    assert read(X, labels={int(n): Y[n] for n in order}).labels.tolist() == Y.tolist()
    for options in (
        {"labels": table.iloc[order], "groups": PATIENTS},
        {"labels": Y, "groups": pd.Series(PATIENTS, names).iloc[order]},
    ):
        with pytest.raises(UsageError, match="Put both in one DataFrame"):
            read(paths, **options)
    with pytest.raises(FeaturebankError, match="No id in column 'file'"):
        read(paths, labels=table[["label"]].assign(file=[f"other{n}.png" for n in range(24)]))
    folds = pd.Series(PATIENTS // 4, bank.ids).iloc[order]
    held_out = [rows for _, rows in featurebank.cv_folds(bank, folds=folds)]
    np.testing.assert_array_equal(held_out, np.arange(24).reshape(3, 8))


def test_labels_come_back_as_they_were_given(bank, tmp_path):
    for number, labels in enumerate([Y, 1 * (Y == "fine"), Y == "fine"]):
        model = featurebank.sweep(bank, tmp_path / str(number), labels=labels, **QUICK).model
        assert model.predict(X[:4]).tolist() == labels[:4].tolist()
    assert model.predict(torch.from_numpy(X[0]).expand(3, -1, -1)).tolist() == [True]


def test_a_wrapped_scripted_or_channels_last_module_gives_the_same_features(tmp_path):
    class Last(nn.Module):
        def forward(self, x):
            return x.permute(0, 2, 3, 1)

    module = small_module().eval()
    forms = [
        module,
        nn.DataParallel(module),
        torch.jit.script(module),
        nn.Sequential(module, Last()),
    ]
    bank = extract_features(X[:2], tmp_path / "b.h5", backbone=forms, size=48)
    first, *others = map(bank.features, bank.sets)
    np.testing.assert_allclose(others, [first] * 3, atol=1e-5)
