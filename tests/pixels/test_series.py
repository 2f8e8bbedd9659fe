import shutil

import numpy as np
import pydicom
import pytest

from featurebank.data.find import find_samples
from featurebank.data.labels import Choices
from featurebank.data.pixels.dicom.opening import open_dicom
from featurebank.data.pixels.dicom.series import Series, find_series
from featurebank.errors import Notice, UnreadableError
from featurebank.spec import Reading


def stacks(files):
    return {series.files for series in find_series(files)[0]}


def singles(files):
    return {(path,) for path in files}


def edit(path, **values):
    dataset = pydicom.dcmread(path)
    dataset.update(values)
    dataset.save_as(path)


def test_slices_are_ordered_by_position(series, volume):
    files = series(volume)
    assert files != sorted(files)
    assert find_series(sorted(files)) == ([Series(tuple(files), "007")], [])


def test_the_public_samples_stay_apart(shared):
    files = list((shared / "formats/dicom").iterdir())
    found, left_out = find_series(files)
    assert [len(series.files) for series in found] == [1] * 20
    assert [(path.name, why) for path, why in left_out] == [
        ("rtplan.dcm", "no pixel data (RT Plan Storage)")
    ]


def test_a_dicomdir_is_not_a_sample(tmp_path):
    from pydicom.fileset import FileSet

    FileSet().write(tmp_path)
    found, [(_, reason)] = find_series([tmp_path / "DICOMDIR"])
    assert not found and "DICOMDIR" in reason


@pytest.mark.parametrize(
    "values", [{"Modality": "DX"}, {"Modality": "US"}, {"ImageType": ["ORIGINAL", "LOCALIZER"]}]
)
def test_projections_and_localisers_are_not_slices(series, volume, values):
    files = series(volume, **values)
    assert stacks(files) == singles(files)


@pytest.mark.parametrize(
    "values",
    [
        {"SeriesInstanceUID": "1.2.4"},
        {"PatientID": "008"},
        {"StudyInstanceUID": "1.9"},
        {"ImageOrientationPatient": [0.8, 0.6, 0, -0.6, 0.8, 0]},
        {"EchoNumbers": 2},
        {"InstanceNumber": 2},
    ],
)
def test_two_acquisitions_in_a_folder_are_two_stacks(series, volume, values):
    first, second = series(volume, "b"), series(volume, "a", **values)
    assert stacks(first + second) == {tuple(first), tuple(second)}


def test_repeats_that_cannot_be_told_apart_are_refused(read, series, volume):
    [files] = stacks(series(volume, "a") + series(volume[:2], "b", InstanceNumber=2))
    with pytest.raises(UnreadableError, match="positions repeat"):
        read(files)


def test_a_copied_slice_is_left_out(series, volume, tmp_path):
    files = series(volume)
    copy = shutil.copy(files[2], tmp_path / "z")
    found, left_out = find_series([*files, copy])
    assert found[0].files == tuple(files)
    assert left_out == [(copy, f"a copy of {files[2].name}")]


@pytest.mark.parametrize("series_uid", ["", "1.2.{}"])
def test_without_a_shared_uid_only_regular_slices_are_joined(series, volume, series_uid):
    files = series(volume)
    for number, path in enumerate(files):
        edit(path, SeriesInstanceUID=series_uid.format(number))
    assert stacks(files) == {tuple(files)}
    edit(files[2], ImagePositionPatient=[40, 7, 6])
    assert stacks(files) == singles(files)


def test_a_slice_cut_short_fails_its_volume(read, series, volume):
    files = series(volume)
    files[2].write_bytes(files[2].read_bytes()[:-40])
    [found] = stacks(files)
    with pytest.raises(UnreadableError, match=f"slice {files[2].name}: damaged"):
        read(found)


@pytest.mark.parametrize("length", [0, 100, 200, 400])
def test_a_slice_without_a_header_is_reported(read, series, volume, caplog, length):
    files = series(volume)
    damaged = files.pop(2)
    damaged.write_bytes(damaged.read_bytes()[:length])
    assert stacks([*files, damaged]) == {tuple(files), (damaged,)}
    assert f"may lack slices, because these files are damaged: {damaged.name}" in caplog.text
    with pytest.raises(UnreadableError):
        read(damaged)
    with pytest.warns(Notice, match="unevenly spaced"):
        assert len(read(files)) == 5
        with pytest.raises(UnreadableError, match="no coronal plane"):
            read(files, plane="coronal")


def test_each_slice_has_its_own_rescale(read, series, volume):
    files = series(volume)
    expected = read(files)
    edit(files[1], PixelData=(volume[1] * 2 + 10).tobytes(), RescaleSlope=0.5, RescaleIntercept=-5)
    assert np.array_equal(read(files), expected)


ORIGINAL, ADDED = ["ORIGINAL", "PRIMARY", "AXIAL"], ["ORIGINAL", "PRIMARY", "AXIAL", "ADD"]


def found_in(folder):
    samples = find_samples(folder, Choices(), Reading(), needs_labels=False).samples
    return {sample.id: sample.views[""].files for sample in samples}


def test_a_real_head_ct_whose_image_type_changes_is_one_volume(shared):
    [(id_, files)] = found_in(shared / "scanners/ge-head-ct").items()
    slices = sorted(map(pydicom.dcmread, files), key=lambda one: one.ImagePositionPatient[2])
    with pytest.warns(Notice, match="unevenly spaced"):
        stack = open_dicom(files)
    assert id_ == "ge-head-ct" and stack.count == 4
    assert np.array_equal(stack.load(), [one.pixel_array for one in slices])
    assert stack.misread and stack.padding == (-1500, -1500)


@pytest.mark.parametrize("changed", [[0], [5], [0, 1], [2, 3], [0, 2, 4]])
@pytest.mark.parametrize("kind", [ADDED, ["DERIVED", "SECONDARY"], None])
@pytest.mark.parametrize("series_uid", ["1.2.3", ""])
def test_image_types_that_continue_a_stack_are_joined(series, volume, changed, kind, series_uid):
    files = series(volume, ImageType=ORIGINAL, SeriesInstanceUID=series_uid)
    assert not open_dicom(files).misread
    for number in changed:
        edit(files[number], ImageType=kind)
    assert stacks(files) == {tuple(files)}
    assert open_dicom(files).misread


def test_image_types_at_the_same_positions_stay_apart(series, volume):
    kinds = {name: ["ORIGINAL", "PRIMARY", name] for name in "MP"}
    magnitude, phase = (series(volume, name, ImageType=kind) for name, kind in kinds.items())
    partial = series(volume[:4], "a", ImageType=["DERIVED", "PRIMARY", "ADC"])
    expected = {tuple(magnitude), tuple(phase), tuple(partial)}
    assert stacks(magnitude + phase + partial) == expected
    for files, kind in zip((magnitude, phase), kinds.values(), strict=True):
        for path in files[4:]:
            edit(path, ImageType=[*kind, "NORM"])
    assert stacks(magnitude + phase + partial) == expected


@pytest.mark.parametrize(
    "values",
    [
        {"ImagePositionPatient": [0, 0, 7]},
        {"ImagePositionPatient": [0, 0, 18], "PixelSpacing": [2, 2]},
        {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
    ],
)
def test_a_reformats_reference_picture_is_no_slice(series, volume, values):
    files = series(volume, ImageType=["DERIVED", "SECONDARY", "MPR"])
    [picture] = series(volume[:1], "r", ImageType=["DERIVED", "SECONDARY", "OTHER"])
    edit(picture, **values)
    found = {one.files: one.role for one in find_series([*files, picture])[0]}
    assert found == {tuple(files): "scan", (picture,): "aside"}


def test_joining_one_series_does_not_renumber_the_next(series, volume, tmp_path):
    first = series(volume, "a", ImageType=ORIGINAL)
    second = series(volume, "b", SeriesInstanceUID="1.2.4")
    for path in first[:3]:
        edit(path, ImageType=ADDED)
    name = tmp_path.name
    assert found_in(tmp_path) == {f"{name}#series1": tuple(first), f"{name}#series3": tuple(second)}


def test_time_points_that_differ_in_the_last_digit_of_their_positions(dicom, picture):
    header = {"Modality": "MR", "SeriesInstanceUID": "1.2", "PixelSpacing": [1, 1]}
    header["ImageOrientationPatient"] = [1, 0, 0, 0, 1, 0]
    times = [
        tuple(
            dicom(
                f"{time}{z}",
                picture,
                ImagePositionPatient=[0, 0, 3 * z + time / 50],
                TemporalPositionIdentifier=time,
                **header,
            )
            for z in range(3)
        )
        for time in (1, 2)
    ]
    assert {series.files for series in find_series(sum(times, ()))[0]} == set(times)
