import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from benchmarks.duplicates import (
    ALTERATIONS,
    cluster,
    cropped,
    degraded,
    phantom,
    sign,
    texture,
    turned,
    variants,
)
from featurebank import run_recipe
from featurebank.cohort.duplicates import find_duplicates
from featurebank.extract.signature import SIGNATURE_SIZE, signature
from tests.helpers import grainy


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def read(paths):
    return [Image.open(path).copy() for path in sorted(paths)]


@pytest.fixture(scope="module")
def chests(shared):
    return read(shared.glob("chest-xray/png/*.png"))


def test_known_ultrasound_copies_are_joined(shared):
    paths = sorted(shared.glob("breast-ultrasound/*/*.jpg"))
    clusters = cluster(sign(read(paths)))
    of = dict(zip((path.stem for path in paths), clusters, strict=True))
    for first, second in [
        ("benign (433)", "malignant (145)"),
        ("benign (42)", "malignant (51)"),
        ("benign (131)", "malignant (51)"),
        ("benign (399)", "malignant (93)"),
        ("benign (437)", "normal (34)"),
    ]:
        assert of[first] == of[second] >= 0
    assert np.bincount(clusters[clusters >= 0]).max() < 10


@pytest.mark.parametrize("kind", ALTERATIONS)
def test_altered_radiographs_join_their_original_and_nothing_else(chests, kind, rng):
    copies = [ALTERATIONS[kind](image, rng) for image in chests[:30]]
    clusters = cluster(sign(chests + copies))
    assert (clusters[:30] == clusters[-30:]).all()
    assert clusters.max() + 1 == (clusters[:30] >= 0).sum() >= 28
    assert (clusters[30:-30] == -1).all()


def test_two_different_crops_join_without_their_original(chests):
    image = chests[0].resize((200, 200))
    crops = [image.crop((8, 0, 200, 192)), image.crop((0, 8, 192, 200))]
    assert cluster(sign(crops)).tolist() == [0, 0]


def test_colour_tiles_join_only_their_grey_copy(shared):
    tiles = read(shared.glob("osteosarcoma/*/*.jpg"))
    clusters = cluster(sign([*tiles, tiles[5].convert("L")]))
    assert np.flatnonzero(clusters >= 0).tolist() == [5, len(tiles)]


def test_blood_cells_are_not_joined(shared):
    cells = map(Image.open, sorted(shared.glob("blood-cells/train/*/*.jpg"))[::2])
    assert (cluster(sign(cells)) >= 0).mean() < 0.01


def test_tiny_upscaled_images_are_rarely_joined():
    digits = (load_digits().images[:600] * 15).astype(np.uint8)
    clusters = cluster(sign(map(Image.fromarray, digits)))
    assert (clusters >= 0).mean() < 0.02


@pytest.mark.parametrize("noise", [0, 1, 5, 15])
def test_phantoms_of_one_shape_are_not_joined(noise, rng):
    assert (cluster(sign(phantom(rng, noise) for _ in range(40))) == -1).all()


def test_volumes_join_by_their_frames_and_not_by_their_average(rng):
    def tissue(frames):
        return gaussian_filter(rng.normal(size=(frames, 128, 128)), (0, 2, 2)) * 100

    common = 110 + tissue(1) / 2
    volumes = [(common + tissue(200)).astype(np.uint8) for _ in range(3)]
    averages = sign(Image.fromarray(volume.mean(axis=0).astype(np.uint8)) for volume in volumes)
    assert cluster(averages).tolist() == [0, 0, 0]
    volumes.append((volumes[1] * 0.8 + 20).astype(np.uint8))
    signatures = np.array([signature(list(volume)) for volume in volumes])
    assert cluster(signatures).tolist() == [-1, 0, -1, 0]


def test_blank_frames_do_not_hide_a_volume(rng):
    frame = np.asarray(phantom(rng, 5))
    assert (signature([frame] + [np.zeros_like(frame)] * 9) == signature([frame])).all()


def test_flat_images_join_nothing(rng):
    frames = [np.full((128, 128), 90, np.uint8), rng.integers(0, 2, (128, 128, 3), np.uint8)] * 2
    signatures = np.array([signature([frame]) for frame in frames])
    assert find_duplicates(signatures, np.array(["a", "b", "a", "b"])).tolist() == [-1] * 4


@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()])
def test_plain_drawings_join_by_hash_only(dtype, rng):
    signatures = sign([phantom(rng, 0)] * 5)
    hashes = np.array(["", "a", "", "b", "a"], dtype)
    assert find_duplicates(signatures, hashes).tolist() == [-1, 0, -1, -1, 0]


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_long_chain_is_reported_and_not_joined(symmetric, rng, caplog):
    template = np.asarray(texture(rng))
    if symmetric:
        template = np.pad(np.maximum(template, template.T)[:24, :24], (0, 24), "symmetric")
    images = [(template + rng.normal(0, 1, template.shape)).clip(0, 255) for _ in range(120)]
    signatures = sign(Image.fromarray(image.astype(np.uint8)) for image in [*images, images[0]])
    assert np.flatnonzero(cluster(signatures) >= 0).tolist() == [0, 120]
    assert "cannot be told from look-alikes" in caplog.text


def test_thousands_of_identical_rows_form_one_cluster(rng):
    signatures = np.repeat(sign([texture(rng), texture(rng)]), [20_000, 1], axis=0)
    assert cluster(signatures).tolist() == [0] * 20_000 + [-1]


def test_copies_are_found_when_the_search_is_split_into_cells(rng):
    images = [texture(rng) for _ in range(2500)]
    clusters = cluster(sign(images + [cropped(turned(image, rng), rng) for image in images[:50]]))
    assert ((clusters[:50] >= 0) & (clusters[:50] == clusters[-50:])).sum() >= 47
    assert (clusters[50:-50] == -1).all()


@given(st.lists(st.integers(0, 5), max_size=10))
def test_clusters_are_the_repeated_images_in_order_of_appearance(picks):
    rng = np.random.default_rng(0)
    signatures = sign(texture(rng) for _ in range(6))[picks]
    assert signatures.shape == (len(picks), SIGNATURE_SIZE)
    repeated = [pick for pick in dict.fromkeys(picks) if picks.count(pick) > 1]
    expected = [repeated.index(pick) if pick in repeated else -1 for pick in picks]
    assert cluster(signatures).tolist() == expected


def families(images):
    """Clusters as (original and its seven variants, images)."""
    copies = [copy for image in images for copy in [image, *variants(image)]]
    return cluster(sign(copies)).reshape(-1, 8).T


def test_mirrored_and_turned_cells_share_a_fold(shared, tmp_path, rng):
    cells = read(sorted(shared.glob("blood-cells/train/*/*.jpg"))[::30])
    turns = (
        Image.Transpose.FLIP_LEFT_RIGHT,
        Image.Transpose.FLIP_TOP_BOTTOM,
        Image.Transpose.ROTATE_90,
    )
    names, cell_of = iter(rng.permutation(200)), {}
    for number, (cell, label) in enumerate(
        zip(cells, rng.permutation(["a", "b"] * 25), strict=True)
    ):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        for image in [cell, *map(cell.transpose, turns)]:
            cell_of[name := f"{label}/{next(names)}.jpg"] = number
            image.save(tmp_path / "data" / name, quality=90)

    results = run_recipe(
        tmp_path / "data", tmp_path / "out", texture="glcm", heads="ridge", no_report=True, jobs=1
    )
    clusters = results.duplicates.set_index("id")["cluster"]
    assert clusters.groupby(cell_of).nunique().tolist() == [1] * 50
    assert clusters.value_counts().tolist() == [4] * 50
    assert results.predictions.set_index("id")["fold"].groupby(cell_of).nunique().max() == 1
    assert results.estimate.value < 0.75


@given(
    st.lists(st.sampled_from(Image.Transpose), min_size=1, unique=True),
    st.tuples(st.integers(28, 100), st.integers(28, 100)),
    st.integers(0, 1000),
)
def test_any_turns_of_an_image_of_any_shape_join_it_and_nothing_else(turns, shape, seed):
    images = [Image.fromarray(grainy("medium", [seed, number], shape)) for number in range(4)]
    clusters = cluster(sign([*images, *map(images[0].transpose, turns)]))
    assert clusters.tolist() == [0, -1, -1, -1] + [0] * len(turns)


@pytest.mark.parametrize("size", [(28, 28), (200, 150)])
def test_all_seven_variants_of_a_radiograph_form_one_cluster(chests, size):
    assert (families([image.resize(size) for image in chests[:20]]) == np.arange(20)).all()


@pytest.mark.parametrize("noise", [1, 5])
def test_exact_turns_of_phantoms_with_little_grain_join(noise, rng):
    assert (families([phantom(rng, noise) for _ in range(40)]) == np.arange(40)).all()


def test_turned_drawings_are_not_joined(rng):
    assert (families([phantom(rng, 0) for _ in range(5)]) == -1).all()


def test_degraded_variants_are_not_each_others_rivals(shared, rng):
    tiles = read(shared.glob("osteosarcoma/*/*.jpg"))[::2]
    copies = [degraded(copy, rng) for tile in tiles for copy in variants(tile)]
    clusters = cluster(sign(tiles + copies))
    assert ((clusters[30:] >= 0) & (clusters[30:] == clusters[:30].repeat(7))).mean() > 0.9


def test_variants_do_not_hide_a_look_alike_from_the_rival_test():
    digits = load_digits()
    ones = [Image.fromarray(one) for one in (digits.images[digits.target == 1] * 15).astype("u1")]
    alone, first = cluster(sign(ones)), families(ones)[0]
    assert (np.bincount(first[first >= 0]) > 1).sum() <= alone.max() + 1


def test_variants_do_not_count_towards_a_chain(rng, caplog):
    template = np.asarray(texture(rng))
    noisy = (template + rng.normal(0, 1, (10, *template.shape))).clip(0, 255).astype(np.uint8)
    assert (families(map(Image.fromarray, noisy)) == 0).all()
    assert not caplog.text


def test_left_and_right_knees_are_not_joined(shared):
    knees = read(shared.glob("knee/val/0/*.jpg"))
    assert len(knees) > 300 and (cluster(sign(knees)) == -1).all()
