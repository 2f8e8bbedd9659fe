import nibabel
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from featurebank.data.pixels import check_reading
from featurebank.errors import Notice, UsageError
from featurebank.spec import Reading
from tests.exams import write_dicom


@pytest.mark.parametrize(
    ("scale", "bits", "contrast"),
    [(257, 16, 1), (256, 16, 1), (16, 12, 1), (4095 / 255, 12, 1), (257, 16, 4), (16, 12, 4)],
)
def test_one_picture_in_every_depth(read, dicom, picture, tmp_path, scale, bits, contrast):
    picture = picture // contrast + 10
    deep = np.rint(picture * float(scale)).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "16.png")
    dicom("8.dcm", 255 - picture, "MONOCHROME1", Modality="CR")
    dicom("16.dcm", 2**bits - 1 - deep, "MONOCHROME1", bits, Modality="DX")
    for path in tmp_path.iterdir():
        assert np.abs(read(path)[0] - picture.astype(int)).max() <= 1, path.name


def test_floats_from_0_to_1(read, picture, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", picture / np.float32(255))
    assert np.array_equal(read(tmp_path / "a.tif")[0], picture)


def test_a_volume_has_one_window_whichever_frames_are_read(read, series, volume):
    files = series(volume, WindowCenter=10, WindowWidth=20)
    pixels = read(files)
    assert np.corrcoef(pixels.ravel(), volume.ravel())[0, 1] > 0.999
    assert np.array_equal(read(files, only=[0]), pixels[:1])


def test_ct_is_windowed_in_hounsfield_units(read, series, nifti):
    units = np.tile(np.array([-1000, -160, 80, 240, 500], np.int16), (3, 2, 1))
    files = series(units + 1024, Modality="CT", RescaleSlope=1, RescaleIntercept=-1024)
    assert read(files, window="soft-tissue")[0, 0].tolist() == [0, 0, 153, 255, 255]
    assert read(files)[0, 0].tolist() == [0, 107, 138, 158, 191]
    assert np.array_equal(read(nifti("a.nii", units)), read(files))


def test_a_ct_preset_on_other_scans_is_pointed_out(read, series, volume):
    with pytest.warns(Notice, match="Hounsfield"):
        read(series(volume), window="lung")


@pytest.mark.filterwarnings("error")
def test_flat_and_nearly_flat_volumes(read, tmp_path):
    values = np.full((5, 40, 40), 1e30)
    np.save(tmp_path / "flat.npy", values)
    assert not read(tmp_path / "flat.npy").any()
    values[2, 3, 4:7] = 2e30, np.inf, np.nan
    np.save(tmp_path / "spot.npy", values)
    assert np.argwhere(read(tmp_path / "spot.npy")).tolist() == [[2, 3, 4], [2, 3, 5]]


def test_canonical_spelling():
    assert check_reading(Reading(" 40.0, 4e2", "Axial")) == Reading("40,400", "axial")
    assert check_reading(Reading("Soft_Tissue")) == Reading("soft-tissue")


@pytest.mark.parametrize(
    ("reading", "advice"),
    [
        (Reading(window="lungs"), "Did you mean 'lung'"),
        (Reading(window="40"), "such as 40,400"),
        (Reading(window="40,0"), "positive width"),
        (Reading(window="nan,4"), "positive width"),
        (Reading(plane="saggital"), "Did you mean 'sagittal'"),
        (Reading(frames=0), "from 1 to"),
    ],
)
def test_bad_options(reading, advice):
    with pytest.raises(UsageError, match=advice):
        check_reading(reading)


@pytest.mark.parametrize(
    ("modality", "photometric", "kind", "padding"),
    [
        ("MR", "MONOCHROME2", np.int16, -32768),
        ("DX", "MONOCHROME2", np.uint16, 65535),
        ("CR", "MONOCHROME1", np.int16, -2000),
    ],
)
def test_padding_is_black_and_outside_the_range(
    read, picture, tmp_path, modality, photometric, kind, padding
):
    tissue = picture.astype(kind) * 9 + picture % 7
    write_dicom(tmp_path / "bare.dcm", tissue, photometric, Modality=modality)
    padded = np.pad(tissue, 4, constant_values=padding)
    write_dicom(tmp_path / "a.dcm", padded, photometric, Modality=modality)
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.add_new("PixelPaddingValue", "SS" if padding < 0 else "US", padding)
    dataset.save_as(tmp_path / "a.dcm")
    assert np.array_equal(read(tmp_path / "a.dcm")[0], np.pad(read(tmp_path / "bare.dcm")[0], 4))


def test_volumes_share_a_window_unless_they_are_another_kind_of_image(read, volume, tmp_path):
    times = np.stack([volume, 2 * volume, volume / 1e5], dtype=np.float32)
    nibabel.Nifti1Image(times.T, np.diag([-1.0, -1, 3, 1])).to_filename(tmp_path / "a.nii")
    plain, enhanced, tiny = read(tmp_path / "a.nii").reshape(times.shape).astype(int)
    assert np.abs(2 * plain - enhanced)[enhanced < 255].max() <= 1
    assert np.abs(tiny - enhanced).max() <= 1
    middles = read(tmp_path / "a.nii", frames=1)
    assert np.array_equal(middles, [plain[3], enhanced[3], tiny[3]])
