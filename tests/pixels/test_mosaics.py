import warnings

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from featurebank.data.pixels import read_frames
from featurebank.data.pixels.dicom.opening import open_dicom
from featurebank.data.pixels.dicom.series import find_series
from featurebank.data.sample import Source
from featurebank.errors import Notice, UnreadableError
from featurebank.spec import Reading

with warnings.catch_warnings(action="ignore"):
    from nibabel.nicom.dicomwrappers import wrapper_from_data

MOSAIC = {"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


@pytest.fixture
def real(shared):
    return pydicom.dcmread(shared / "scanners/siemens-mosaic.dcm")


@pytest.fixture
def saved(tmp_path):
    def save(dataset, syntax=uid.ExplicitVRLittleEndian, name="a.dcm"):
        dataset.file_meta.TransferSyntaxUID = syntax
        pydicom.dcmwrite(tmp_path / name, dataset)
        return tmp_path / name

    return save


def by_nibabel(dataset):
    """The slices in the mosaic's order, their direction, and the volume's centre."""
    wrapper = wrapper_from_data(dataset)
    middle = (np.array(wrapper.image_shape) - 1) / 2
    centre = wrapper.affine[:3] @ [*middle, 1]
    return np.moveaxis(wrapper.get_data(), 2, 0), wrapper.slice_normal, centre


def sheet_of(volume, down, across):
    tiles = [*volume, *[0 * volume[0]] * (down * across - len(volume))]
    return np.block([tiles[row * across : (row + 1) * across] for row in range(down)])


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("lost", [[], [0x0019100A], [0x00291010], [0x0019100A, "ImageType"]])
def test_a_real_mosaic_agrees_with_nibabel(real, saved, lost, syntax):
    slices, normal, centre = by_nibabel(real)
    for tag in lost:
        del real[tag]
    stack = open_dicom([saved(real, syntax)])
    assert stack.shape == (36, 64, 64) and stack.is_volume and stack.misread == "mosaics"
    assert np.array_equal(stack.load(), slices)
    assert np.allclose(stack.directions[0], normal) and np.allclose(stack.centre, centre)


def test_slices_may_run_against_the_orientations_normal(real, saved):
    real.ImageOrientationPatient[:3] = [-1, 0, 0]
    slices, normal, centre = by_nibabel(real)
    stack = open_dicom([saved(real)])
    assert np.array_equal(stack.load(), slices[::-1])
    assert np.allclose(stack.directions[0], -normal) and np.allclose(stack.centre, centre)


@pytest.mark.parametrize(("count", "side"), [(36, 6), (31, 6), (26, 6), (16, 4), (7, 3)])
@pytest.mark.parametrize("matrix", [[64, 0, 0, 48], [0, 64, 64, 0], [32, 0, 0, 32]])
def test_without_private_tags_the_grid_is_inferred(real, saved, count, side, matrix):
    slices = by_nibabel(real)[0][-count:].astype(np.uint16)
    real.remove_private_tags()
    real.set_pixel_data(sheet_of(slices, side, side), "MONOCHROME2", 12)
    real.AcquisitionMatrix = matrix
    with pytest.warns(Notice, match="inferred"):
        assert np.array_equal(open_dicom([saved(real)]).load(), slices)


@pytest.mark.parametrize("matrix", [None, [70, 0, 0, 70]])
def test_a_grid_that_cannot_be_known_is_refused(real, saved, matrix):
    real.remove_private_tags()
    real.AcquisitionMatrix = matrix
    with pytest.raises(UnreadableError, match=r"mosaic.*private tags"):
        open_dicom([saved(real)])


def test_an_absurd_count_is_refused(real, saved):
    real[0x0019100A].value = 65535
    with pytest.raises(UnreadableError, match="65,535 slices do not fit"):
        open_dicom([saved(real)])


def test_each_time_point_is_a_volume(real, saved):
    files = []
    for number in range(3):  # motion correction moves each one a little
        real.InstanceNumber, real.ImagePositionPatient[2] = number, number / 10
        files.append(saved(real, name=f"{number}.dcm"))
    assert [open_dicom(series.files).count for series in find_series(files)[0]] == [36] * 3


def test_slices_cut_out_of_a_mosaic_are_a_series(series, volume):
    files = series(volume, AcquisitionMatrix=[12, 0, 0, 10], **MOSAIC)
    [found], _ = find_series(files)
    assert np.array_equal(open_dicom(found.files).load(), volume)
    assert not open_dicom(files[:1]).misread


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_uih_grid_has_a_position_for_each_tile(dicom, saved, volume, syntax):
    axial = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]}
    dataset = pydicom.dcmread(dicom("a", sheet_of(volume[:5], 2, 3), Modality="MR", **axial))
    items = [Dataset() for _ in range(5)]
    for number, item in enumerate(items):
        item.ImagePositionPatient = [0, 0, -3 * number]
    block = dataset.private_block(0x65, "Image Private Header", create=True)
    block.add_new(0x50, "DS", 5)
    block.add_new(0x51, "SQ", items)
    stack = open_dicom([saved(dataset, syntax)])
    assert np.array_equal(stack.load(), volume[4::-1])
    assert stack.centre.tolist() == [5.5, 4.5, -6]


def test_a_cropped_mask_is_placed_on_a_mosaic(real, saved, tmp_path):
    wrapper = wrapper_from_data(real)
    region = np.zeros(wrapper.image_shape, np.uint8)
    region[20:25, 30:37, 10:13] = 1
    whole = nibabel.Nifti1Image(region, np.diag([-1, -1, 1, 1]) @ wrapper.affine)
    whole.slicer[19:27, 30:37, 9:13].to_filename(tmp_path / "m.nii")
    frames = read_frames(Source((saved(real),), masks=(tmp_path / "m.nii",)), Reading(masks=True))
    assert np.array_equal([frame.mask for frame in frames], np.moveaxis(region, 2, 0)[10:13])
