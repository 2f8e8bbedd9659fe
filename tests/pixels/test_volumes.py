import itertools
import zipfile

import nibabel
import numpy as np
import pytest

from featurebank.data.pixels import archive_items, read_frames
from featurebank.data.pixels.dicom.series import find_series
from featurebank.data.pixels.planes import PLANE_CHOICES
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading
from featurebank.support.findings import present_in

ORDERS = [
    "".join(order)
    for ends in itertools.product("LR", "PA", "SI")
    for order in itertools.permutations(ends)
]


def test_planes_are_the_way_up_that_radiologists_expect(read, nifti):
    volume = np.zeros((4, 5, 6), np.uint8)
    volume[-1, 0, -1] = 255  # the top, at the front, on the patient's left
    path = nifti("a.nii", volume)
    assert np.argwhere(read(path, plane="axial")).tolist() == [[3, 0, 5]]
    assert np.argwhere(read(path, plane="coronal")).tolist() == [[0, 0, 5]]
    assert np.argwhere(read(path, plane="sagittal")).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("plane", PLANE_CHOICES)
def test_nifti_in_any_axis_order_matches_dicom(read, series, nifti, volume, plane):
    expected = read(series(volume), plane=plane)
    for codes in ORDERS:
        assert np.array_equal(read(nifti("a.nii", volume, codes), plane=plane), expected), codes


def test_a_sagittal_series_stored_upside_down(read, dicom, nifti, volume):
    header = {"SeriesInstanceUID": "1.2", "ImageOrientationPatient": [0, 1, 0, 0, 0, 1]}
    files = [
        dicom(f"s{x}", volume[..., x].copy(), ImagePositionPatient=[x, 0, 0], **header)
        for x in range(12)
    ]
    [found], _ = find_series(files)
    reference = nifti("a.nii.gz", volume)
    assert np.array_equal(read(found.files), read(reference, plane="sagittal"))
    assert read(found.files, plane="axial").shape == volume.shape


def test_an_unknown_orientation_is_not_guessed(read, volume, tmp_path):
    np.save(tmp_path / "a.npy", volume)
    nibabel.Nifti1Image(volume.T, None).to_filename(tmp_path / "a.nii")
    assert np.array_equal(read(tmp_path / "a.npy"), read(tmp_path / "a.nii"))
    for path in tmp_path.iterdir():
        with pytest.raises(UnreadableError, match="does not record its orientation"):
            read(path, plane="axial")


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("anatomical.nii", (25, 41, 33)),
        ("resampled_anat_moved.nii", (3, 21, 17)),
        ("functional.nii", (3, 21, 17)),
        ("example_nifti2.nii.gz", (12, 20, 32)),
    ],
)
def test_public_volumes(read, shared, name, shape):
    path = shared / "formats/nifti" / name
    pixels = read(path, volumes="first")
    assert pixels.shape == shape
    values = nibabel.load(path).get_fdata()
    values = (values[..., 0] if values.ndim == 4 else values).T[:, ::-1]  # stored as LAS
    known = np.isfinite(values)
    assert np.corrcoef(pixels[known], values[known])[0, 1] > 0.99
    assert not pixels[~known].any()


def test_one_slice_over_time_is_a_clip(read, volume, tmp_path):
    path = tmp_path / "a.nii"
    nibabel.Nifti1Image(volume.T[:, :, None], np.eye(4)).to_filename(path)
    assert read(path).shape == volume.shape


def test_frames_do_not_hold_on_to_their_file(nifti):
    path = nifti("a.nii", np.full((2, 4, 4), 7, np.uint8))
    frames = list(read_frames(Source((path,)), Reading()))
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert (frames[0].pixels == 7).all()


def test_damage_inside_a_gzip_is_noticed(read, nifti, volume):
    path = nifti("a.nii.gz", np.tile(volume, (8, 8, 8)))
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)
    with pytest.raises(UnreadableError, match="damaged"):
        read(path)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((8, 9), (1, 8, 9)),
        ((8, 9, 1), (1, 8, 9)),
        ((8, 9, 3), (1, 8, 9, 3)),
        ((3, 8, 9), (3, 8, 9)),
        ((5, 8, 9, 3), (5, 8, 9, 3)),
    ],
)
def test_arrays_and_medmnist_items(read, tmp_path, shape, expected):
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    np.save(tmp_path / "a.npy", images[1])
    np.savez_compressed(tmp_path / "a.npz", val_images=images, val_labels=[[4], [0]])
    assert archive_items(tmp_path / "a.npz") == {"val/0": "4", "val/1": "0"}
    assert np.array_equal(read(tmp_path / "a.npy"), images[1].reshape(expected))
    assert np.array_equal(read(tmp_path / "a.npz", part="val/1"), images[1].reshape(expected))


@pytest.mark.parametrize(
    "array", [np.arange(5), np.ones((8, 9, 4)), np.array([["a"]]), np.array([[{}]], object)]
)
def test_arrays_that_are_not_images(read, tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(UnreadableError):
        read(tmp_path / "a.npy")


def test_an_archive_is_decompressed_once_per_split(read, tmp_path, monkeypatch):
    path = tmp_path / "a.npz"
    np.savez_compressed(path, train_images=np.zeros((20, 8, 8), np.uint8))
    items = archive_items(path)
    opened, real_open = [], zipfile.ZipFile.open
    monkeypatch.setattr(
        zipfile.ZipFile, "open", lambda *given: opened.append(given) or real_open(*given)
    )
    assert len([read(path, part=part) for part in items]) == 20
    assert len(opened) <= 2  # older NumPy also opens it to see what it is


@pytest.mark.parametrize(("file", "third"), [("a", "finding2"), ("chestmnist_64", "effusion")])
def test_an_archives_columns_of_labels_are_findings(file, third, tmp_path):
    path, labels = tmp_path / f"{file}.npz", np.outer([1, 0], np.arange(14) == 2)
    np.savez(path, test_images=np.zeros((2, 8, 8)), test_labels=labels)
    assert list(map(present_in, archive_items(path).values())) == [[third], ["none"]]


def test_other_archives_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", weights=np.zeros(3))
    with pytest.raises(UnreadableError, match="not a MedMNIST archive"):
        archive_items(tmp_path / "a.npz")
