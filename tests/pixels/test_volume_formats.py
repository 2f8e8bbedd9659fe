"""NRRD, MetaImage, Analyze and 4-D files, against ITK, pynrrd, nibabel and the specifications."""

import gzip
import itertools
import os
import sys
import tracemalloc
import zlib

import nibabel
import nrrd
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from featurebank.data.pixels import data_files, read_frames
from featurebank.data.pixels.formats import open_volumes
from featurebank.data.pixels.planes import PLANE_CHOICES
from featurebank.data.sample import Source
from featurebank.errors import Notice, UnreadableError
from featurebank.spec import Reading

ORDERS = [
    "".join(order)
    for ends in itertools.product("LR", "PA", "SI")
    for order in itertools.permutations(ends)
]
ITK = ["nrrd", "nhdr", "mha", "mhd", "hdr", "img.gz", "nii.gz"]
NRRD = "NRRD0004\ntype: short\ndimension: 3\nsizes: 12 10 6\nendian: little\n"
MHD = "ObjectType = Image\nNDims = 3\nDimSize = 12 10 6\nElementType = MET_SHORT\n"


def itk(path, volume, codes="LPS", compress=False, box=np.s_[:, :, :], spacing=(1, 1, 3)):
    """The geometry of the `series` fixture. `box` crops as ITK indexes: (x, y, z)."""
    image = sitk.GetImageFromArray(volume)
    image.SetSpacing(spacing)
    sitk.WriteImage(sitk.DICOMOrient(image[box], codes), path, compress)
    return path


def loaded(path):
    return np.stack([stack.load() for stack in open_volumes((path,))])


def masks_of(files, mask, **reading):
    source = Source(tuple(files), masks=(mask, *data_files(mask)))
    return list(read_frames(source, Reading(masks=True, **reading)))


def test_a_real_nrrd(read, shared):
    path = shared / "scanners/ball.nrrd"
    assert np.array_equal(loaded(path)[0], sitk.GetArrayFromImage(sitk.ReadImage(path)))
    assert np.unique(read(path)).tolist() == [0, 255]


@given(st.sampled_from(ITK), st.sampled_from(ORDERS), st.sampled_from(PLANE_CHOICES), st.booleans())
def test_any_format_and_axis_order_gives_the_same_frames(
    read, volume, tmp_path_factory, extension, codes, plane, compress
):
    folder = tmp_path_factory.mktemp("formats")
    nibabel.Nifti1Image(volume.T, np.diag([-1.0, -1, 3, 1])).to_filename(folder / "b.nii")
    path = itk(folder / f"a.{extension}", volume, codes, compress)
    assert np.array_equal(read(path, plane=plane), read(folder / "b.nii", plane=plane))
    assert np.allclose(open_volumes((path,))[0].centre, [5.5, 4.5, 7.5])


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_an_oblique_volume_lies_where_itk_puts_it(volume, tmp_path, extension):
    image = sitk.GetImageFromArray(volume)
    image.SetDirection(sitk.VersorTransform((1, 2, 3), 0.4).GetMatrix())
    image.SetOrigin((7, -8, 9))
    image.SetSpacing((0.5, 0.7, 2))
    sitk.WriteImage(image, path := tmp_path / f"a.{extension}")
    middle = image.TransformContinuousIndexToPhysicalPoint((5.5, 4.5, 2.5))
    assert np.allclose(open_volumes((path,))[0].centre, middle)


@pytest.mark.parametrize(
    ("space", "signs"), [("right-anterior-superior", (-1, -1, 1)), ("LAS", (1, -1, 1))]
)
@pytest.mark.parametrize("encoding", ["raw", "gzip", "ascii"])
def test_nrrd_s_spaces_and_encodings(read, nifti, volume, tmp_path, space, signs, encoding):
    header = {"space": space, "space directions": np.diag([1, 1, 3]) * signs, "encoding": encoding}
    nrrd.write(str(tmp_path / "a.nrrd"), volume.T.astype(">i2"), header)
    expected = read(nifti("a.nii", volume), plane="coronal")
    assert np.array_equal(read(tmp_path / "a.nrrd", plane="coronal"), expected)


@pytest.mark.parametrize(
    ("name", "fields", "pack"),
    [
        ("a.nhdr", "encoding: raw\nbyte skip: -1\nsizes:=free text", lambda b: b"junk" + b),
        ("a.nhdr", "encoding: raw\nline skip: 2\nbyte skip: 1", lambda b: b"a\nb\nc" + b),
        ("a.nhdr", "encoding: gz\nbyte skip: 3", lambda b: gzip.compress(b"abc" + b)),
        ("a.nhdr", "encoding: gzip\nbyte skip: -1", lambda b: gzip.compress(b"abc" + b)),
        ("a.nhdr", "encoding: gzip", lambda b: gzip.compress(b[:99]) + gzip.compress(b[99:])),
        ("a.nhdr", "encoding: hex", lambda b: b.hex("\n", 35).encode()),
        (
            "a.nhdr",
            "encoding: raw\nspace: LPS\nspace directions: (1, 0, 0) (0, 1, 0) (0, 0, 3)",
            bytes,
        ),
        ("a.mhd", "HeaderSize = 4", lambda b: b"junk" + b),
        ("a.mhd", "HeaderSize = -1", lambda b: b"junk" + b),
        ("a.mhd", "CompressedData = True", zlib.compress),
        ("a.mhd", "ElementByteOrderMSB = True", lambda b: np.frombuffer(b, "<i2").byteswap().data),
    ],
)
def test_headers_written_by_hand(volume, tmp_path, name, fields, pack):
    (tmp_path / "the données.bin").write_bytes(pack(volume.astype("<i2").tobytes()))
    start, key = (NRRD, "data file:") if name == "a.nhdr" else (MHD, "ElementDataFile =")
    text = f"{start}{fields}\n{key} the données.bin\n"
    (tmp_path / name).write_text(text, "utf-8", newline="\r\n")
    assert np.array_equal(loaded(tmp_path / name), [volume])


@pytest.mark.parametrize(
    "files", ["s%02d.raw 0 5 1\n", "LIST\n" + "".join(f"s0{n}.raw\n" for n in range(6))]
)
def test_a_data_file_for_each_slice(volume, tmp_path, files):
    for number, pixels in enumerate(volume):
        pixels.tofile(tmp_path / f"s0{number}.raw")
    (tmp_path / "a.nhdr").write_text(f"{NRRD}encoding: raw\ndata file: {files}")
    (tmp_path / "a.mhd").write_text(f"{MHD}ElementDataFile = {files}")
    for path in tmp_path / "a.nhdr", tmp_path / "a.mhd":
        assert np.array_equal(loaded(path), [volume]) and len(data_files(path)) == 6
    (tmp_path / "s03.raw").write_bytes(bytes(200))
    (tmp_path / "s04.raw").write_bytes(bytes(999))
    (tmp_path / "b.mhd").write_text(f"{MHD}ElementDataFile = LIST\n" + "s04.raw\n" * 2)
    for name in "a.nhdr", "a.mhd", "b.mhd":
        with pytest.raises(UnreadableError, match="export it again"):
            loaded(tmp_path / name)


@pytest.mark.parametrize(
    "header",
    [
        {"encoding": "bzip2"},
        {"kinds": ["time", "domain", "domain", "domain"]},
        {
            "kinds": ["domain", "domain", "domain", "time"],
            "space": "LPS",
            "space directions": [*np.eye(3), [np.nan] * 3],
        },
    ],
)
def test_nrrd_that_itk_does_not_read(volume, tmp_path, header):
    nrrd.write(str(tmp_path / "a.nrrd"), np.stack([volume] * 2).T, header)
    with pytest.raises(UnreadableError, match="save it with gzip"):
        loaded(tmp_path / "a.nrrd")


def test_nrrd_that_itk_alone_would_misread(read, nifti, volume, picture, tmp_path):
    path = tmp_path / "a.nrrd"
    header = {"space": "right-anterior-superior-time", "space directions": np.diag([-1, -1, 3, 1])}
    nrrd.write(str(path), volume[None].T, header)
    assert np.array_equal(
        read(path, plane="coronal"), read(nifti("a.nii", volume), plane="coronal")
    )
    header = {"space": "LPS", "space directions": [[1, 0, 0], [0, 2, 0], [np.nan] * 3]}
    nrrd.write(str(path), volume.T, header | {"kinds": ["domain", "domain", "time"]})
    assert read(path).shape == volume.shape
    nrrd.write(str(path), (colour := np.dstack([picture, picture // 2, picture // 3])).T)
    assert np.array_equal(read(path), [colour])


def test_itk_s_default_geometry_is_not_taken_for_the_file_s(volume, tmp_path):
    nrrd.write(str(tmp_path / "a.nrrd"), volume.T, {"spacings": [1, 1, 3]})
    (tmp_path / "a.mha").write_bytes(f"{MHD}ElementDataFile = LOCAL\n".encode() + volume.tobytes())
    for path in tmp_path.iterdir():
        [stack] = open_volumes((path,))
        assert stack.directions is None and np.array_equal(stack.load(), volume)


@pytest.mark.parametrize("extension", ["nrrd", "nhdr", "mha", "mhd"])
def test_paths_that_are_not_ascii(volume, tmp_path, extension):
    (folder := tmp_path / "données 脳").mkdir()
    assert np.array_equal(loaded(itk(folder / f"é脳.{extension}", volume, compress=True)), [volume])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_path_that_is_not_unicode(volume, tmp_path):
    path = itk(tmp_path / "a.nrrd", volume).rename(tmp_path / os.fsdecode(b"\xe9.nrrd"))
    with pytest.raises(UnreadableError, match="rename it"):
        loaded(path)


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_another_format_under_such_a_name_is_not_read(nifti, volume, tmp_path, extension):
    with pytest.raises(UnreadableError, match="its name suggests"):
        loaded(nifti("a.nii", volume).rename(tmp_path / f"a.{extension}"))


def test_analyze_is_taken_as_spm_takes_it(read, nifti, volume, tmp_path):
    expected = read(nifti("a.nii", volume), plane="sagittal")
    nibabel.AnalyzeImage(volume[:, ::-1].T, np.diag([-1.0, 1, 3, 1])).to_filename(
        tmp_path / "b.hdr"
    )
    # With SPM's matrix beside it, it may be in any order.
    nibabel.Spm2AnalyzeImage(volume.T, np.diag([-1.0, -1, 3, 1])).to_filename(tmp_path / "c.hdr")
    (tmp_path / "b.mat").write_text("something else")
    (tmp_path / "D.HDR").write_bytes((tmp_path / "b.hdr").read_bytes())
    (tmp_path / "D.IMG.gz").write_bytes(gzip.compress((tmp_path / "b.img").read_bytes()))
    nibabel.MGHImage(volume.T, np.diag([-1.0, -1, 3, 1])).to_filename(tmp_path / "e.mgz")
    for name in "b.hdr", "b.img", "c.hdr", "D.HDR", "e.mgz":
        assert np.array_equal(read(tmp_path / name, plane="sagittal"), expected), name
    assert [path.name for path in data_files(tmp_path / "c.hdr")] == ["c.img", "c.mat"]


@pytest.mark.parametrize("extension", ["nrrd", "mha", "nii.gz"])
def test_pictures_colour_vectors_and_time(read, volume, picture, tmp_path, extension):
    path = tmp_path / f"a.{extension}"

    def save(array, is_vector):
        sitk.WriteImage(sitk.GetImageFromArray(array, is_vector), path, True)
        return path

    assert np.array_equal(read(save(picture, False)), [picture])
    colour = np.dstack([picture, picture // 2, picture // 3])
    assert np.array_equal(read(save(colour, True)), [colour])
    slices = np.stack([colour, colour[::-1]] * 3)
    assert np.array_equal(loaded(save(slices, True)), [slices])
    assert bool(open_volumes((path,))[0].misread) == (extension == "nii.gz")
    three = np.stack([volume, volume + 1, volume[::-1]])
    assert np.array_equal(loaded(save(np.stack(three, axis=3), True)), three)
    assert np.array_equal(loaded(save(three, False)), three)
    assert not open_volumes((path,))[0].misread
    assert np.array_equal(loaded(save(volume[:, None], False)), [volume])  # a clip


def test_colour_by_intent_and_over_time(volume, tmp_path):
    values = np.random.default_rng(0).random((*volume.T.shape, 2, 3), np.float32)
    image = nibabel.Nifti1Image(values, np.eye(4))
    image.header["intent_code"] = 2003
    image.to_filename(tmp_path / "a.nii")
    assert np.array_equal(loaded(tmp_path / "a.nii"), values.transpose(3, 2, 1, 0, 4))


@pytest.mark.parametrize("axis", range(4))
def test_nrrd_may_list_its_volumes_on_any_axis(volume, tmp_path, axis):
    five = np.stack([volume + n for n in range(5)])
    header = {"kinds": ["domain"] * 3, "space directions": np.eye(3).tolist(), "space": "LPS"}
    header["kinds"].insert(axis, "list")
    header["space directions"].insert(axis, [np.nan] * 3)
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(five.T, 3, axis), header)
    assert np.array_equal(loaded(tmp_path / "a.nrrd"), five)


@pytest.mark.parametrize("name", ["functional.nii", "example_nifti2.nii.gz"])
def test_every_volume_of_a_real_series(shared, name):
    path = shared / "formats/nifti" / name
    assert np.array_equal(loaded(path), np.asarray(nibabel.load(path).dataobj).T)


def test_a_long_nifti_is_decoded_in_passes_and_never_held(tmp_path, monkeypatch):
    series = np.random.default_rng(0).integers(0, 9, (300, 8, 48, 48), np.int16)
    nibabel.Nifti1Image(series.T, np.eye(4)).to_filename(path := tmp_path / "a.nii.gz")
    stacks, rewinds, rewind = open_volumes((path,)), [], gzip._GzipReader._rewind
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda file: rewinds.append(rewind(file)))
    tracemalloc.start()
    for stack, expected in [*zip(stacks, series, strict=True)] * 2:
        assert np.array_equal(stack.load(), expected) and np.array_equal(stack.load(), expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(rewinds) == 2 and peak < series.nbytes / 3  # the first pass checks the whole file


def test_a_file_is_closed_once_it_is_read(read, nifti, volume):
    read(path := nifti("a.nii.gz", volume), plane="coronal")
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


@pytest.mark.parametrize("extension", ["nrrd", "mha"])
def test_all_volumes_count_where_a_file_is_held_whole(volume, tmp_path, monkeypatch, extension):
    monkeypatch.setattr("featurebank.data.pixels.stack.MAX_VOXELS", volume.size)
    for array, is_vector in (np.stack([volume] * 2), False), (np.stack([volume] * 2, 3), True):
        sitk.WriteImage(
            sitk.GetImageFromArray(array, is_vector), path := tmp_path / f"a.{extension}"
        )
        with pytest.raises(UnreadableError, match="over the limit"):
            open_volumes((path,))


@pytest.mark.parametrize("place", [-300, -2])
@pytest.mark.parametrize("extension", ["nrrd", "nhdr", "mha", "mhd", "img.gz"])
def test_damage_in_compressed_data_is_noticed(read, volume, tmp_path, extension, place):
    path = itk(tmp_path / f"a.{extension}", volume, compress=True)
    data = (path, *data_files(path))[-1]
    content = bytearray(data.read_bytes())
    content[place - 4 * (extension in ("nrrd", "nhdr"))] ^= 8  # ITK ignores gzip's own length
    data.write_bytes(content)
    with pytest.raises(UnreadableError, match="damaged"):
        read(path)


def test_compressed_metaimage_that_itk_would_fill_with_noise(volume, tmp_path):
    start, data = f"{MHD}CompressedData = True\n", zlib.compress(volume.tobytes())
    (tmp_path / "a.mha").write_bytes(f"{start}ElementDataFile = LOCAL\n".encode() + data)
    with pytest.raises(UnreadableError, match="lacks CompressedDataSize"):
        loaded(tmp_path / "a.mha")
    (tmp_path / "a.mhd").write_text(f"{start}ElementDataFile = a.zraw\n")
    for short in data[:-200], zlib.compress(volume[1:].tobytes()):
        (tmp_path / "a.zraw").write_bytes(short)
        with pytest.raises(UnreadableError, match="cut short"):
            loaded(tmp_path / "a.mhd")


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("extension", ITK)
def test_data_that_is_cut_short_is_refused_quietly(
    read, volume, tmp_path, capfd, extension, compress
):
    path = itk(tmp_path / f"a.{extension}", volume, compress=compress)
    data = (path, *data_files(path))[-1]
    data.write_bytes(data.read_bytes()[:-20])
    capfd.readouterr()
    with pytest.raises(UnreadableError, match="cut short"):
        read(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("extension", ["nhdr", "mhd", "hdr"])
def test_a_data_file_that_is_missing_or_no_file(read, volume, tmp_path, extension):
    path = itk(tmp_path / f"a.{extension}", volume)
    [data] = data_files(path)
    data.unlink()
    with pytest.raises(UnreadableError, match=f"{data.name} is missing"):
        read(path)
    getattr(os, "mkfifo", os.mkdir)(data)
    with pytest.raises(UnreadableError, match="not a plain file"):
        read(path)
    assert data_files(path) == ()


def test_a_header_reaches_no_further_than_its_folder(volume, tmp_path):
    (tmp_path / "in").mkdir()
    volume.tofile(tmp_path / "a.raw")
    path = tmp_path / "in/a.mhd"
    for name in "../a.raw", tmp_path / "a.raw":
        path.write_text(f"{MHD}ElementDataFile = {name}\n")
        with pytest.raises(UnreadableError, match="outside its folder"):
            loaded(path)
    volume.tofile(tmp_path / "in/a.raw")
    path.write_text(MHD + "ElementDataFile = C:\\scans\\a.raw\n")  # it came from another computer
    with pytest.raises(UnreadableError, match="without a path"):
        loaded(path)


@pytest.fixture
def lesion():
    lesion = np.zeros((6, 10, 12), np.uint8)
    lesion[1:3, 2:4, 7:9] = lesion[2, 4, 9] = 200
    return lesion


@pytest.mark.parametrize("plane", ["acquired", "sagittal"])
@pytest.mark.parametrize("box", [np.s_[:, :, :], np.s_[7:10, 2:5, 1:3]])
@pytest.mark.parametrize("extension", ["seg.nrrd", "nhdr", "mhd", "hdr"])
def test_a_whole_or_cropped_mask_lines_up_with_any_image(
    series, lesion, tmp_path, extension, box, plane
):
    spacing = (0.5, 0.8, 3)
    mask = itk(tmp_path / f"m.{extension}", lesion, "IAL", box=box, spacing=spacing)
    images = [[itk(tmp_path / f"a.{e}", lesion, "RSP", spacing=spacing)] for e in ("mha", "nii")]
    for files in [series(lesion, PixelSpacing=[0.8, 0.5]), *images]:
        frames = masks_of(files, mask, plane=plane)
        assert sum(frame.mask.sum() for frame in frames) == 9
        assert all(np.array_equal(frame.mask, frame.pixels > 0) for frame in frames)


def test_a_mask_of_one_slice_is_placed(series, lesion, tmp_path):
    mask = itk(tmp_path / "m.nrrd", lesion, box=np.s_[7:10, 2:5, 2:3])
    [frame] = masks_of(series(lesion), mask)
    assert np.array_equal(frame.mask, lesion[2] > 0)


def test_a_mask_on_another_grid_is_not_placed(series, lesion, tmp_path):
    coarse = itk(tmp_path / "m.seg.nrrd", lesion, box=np.s_[1:11:2, 1:9:2, :])
    resized = itk(tmp_path / "m.nrrd", lesion[:, ::2, ::2])
    for files in series(lesion), [itk(tmp_path / "a.mha", lesion)]:
        for mask in coarse, resized:
            with pytest.raises(UnreadableError, match="but the image has"):
                masks_of(files, mask)


def test_the_layers_of_a_segmentation_are_joined(nifti, lesion, tmp_path):
    layers = np.stack([lesion, lesion[::-1], 0 * lesion])
    header = {
        "kinds": ["list", "domain", "domain", "domain"],
        "space": "left-posterior-superior",
        "space directions": [[np.nan] * 3, [1, 0, 0], [0, 1, 0], [0, 0, 3]],
        "space origin": [7, 2, 3],
        "Segment0_Layer": "0",
    }
    path = tmp_path / "a.seg.nrrd"
    nrrd.write(str(path), layers[:, 1:5, 2:5, 7:10].transpose(0, 3, 2, 1), header)
    files = [nifti("a.nii", lesion)]
    assert np.array_equal([f.mask for f in masks_of(files, path)], layers.any(axis=0)[1:5])
    assert np.array_equal([f.mask for f in masks_of(files, path, volumes="first")], lesion[1:3] > 0)


def test_an_analyze_mask_is_not_mirrored(series, nifti, lesion, tmp_path):
    mask = tmp_path / "m.hdr"
    nibabel.AnalyzeImage(lesion.T, np.diag([-1.0, -1, 3, 1])).to_filename(mask)  # it loses this
    with pytest.warns(Notice, match="voxel for stored voxel"):
        frames = masks_of([nifti("a.nii", lesion)], mask)
    nibabel.AnalyzeImage(lesion[:, ::-1].T, np.diag([-1.0, 1, 3, 1])).to_filename(mask)
    frames += masks_of(series(lesion), mask)
    assert all(np.array_equal(frame.mask, frame.pixels > 0) for frame in frames)
