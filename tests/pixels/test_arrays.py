import numpy as np
import pytest

from featurebank.data import Choices, find_samples
from featurebank.data.pixels import read_frames
from featurebank.data.pixels.arrays import open_array
from featurebank.data.pixels.formats import open_volumes
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading


def blank(shape):
    return np.broadcast_to(np.int16(0), shape)


@pytest.mark.parametrize(
    "shape",
    [
        *[(17, 256, 256), (61, 256, 256), (28, 28, 28), (300, 64, 64), (20, 96, 128)],
        *[(100, 96, 128), (300, 64, 80), (182, 218, 182), (128, 200, 1024), (160, 192, 128, 1)],
    ],
)
def test_slices_first(shape):
    [stack] = open_array(blank(shape))
    assert stack.shape == shape[:3] and not stack.misread


@pytest.mark.parametrize(
    "shape", [(96, 128, 20), (512, 512, 300), (240, 240, 155), (512, 512, 600), (96, 128, 20, 1)]
)
def test_slices_last(shape):
    [stack] = open_array(blank(shape))
    assert stack.shape == (shape[2], *shape[:2]) and stack.misread


def test_a_shape_that_could_be_either_is_refused():
    with pytest.raises(UnreadableError, match=r"save it as \(slices, height, width, 1\)"):
        open_array(blank((160, 192, 128)))


@pytest.mark.filterwarnings("error")
def test_an_old_model_takes_such_a_shape_as_slices_first(read, tmp_path):
    volume = np.random.default_rng(0).integers(0, 256, (40, 48, 32), np.uint8)
    np.save(tmp_path / "a.npy", volume)
    np.savez(tmp_path / "a.npz", val_images=volume[None])
    for name, part in ("a.npy", ""), ("a.npz", "val/0"):
        assert np.array_equal(read(tmp_path / name, part=part, volumes="first"), volume)
        with pytest.raises(UnreadableError, match="first or last"):
            read(tmp_path / name, part=part)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (2, 3, 1, 0), (0, 2, 3, 1), (1, 2, 3, 0)])
@pytest.mark.parametrize("count", [2, 4])
def test_four_axes_are_volumes(tmp_path, axes, count):
    volumes = np.random.default_rng(0).random((count, 7, 24, 32))
    np.save(tmp_path / "a.npy", volumes.transpose(axes))
    assert np.array_equal([s.load() for s in open_volumes((tmp_path / "a.npy",))], volumes)


@pytest.mark.parametrize(
    ("frame", "counts", "axis"),
    [
        ((24, 32), [10, 24, 30], 0),
        ((32, 24), [28, 30], 0),
        ((24, 24), [20, 24, 40], 2),
        ((24, 32), [6, 22, 32], 2),
    ],
)
def test_a_data_set_has_one_order_whatever_the_number_of_slices(tmp_path, frame, counts, axis):
    for count in counts:
        np.save(tmp_path / f"{count:02}.npy", np.moveaxis(blank((count, *frame)), 0, axis))
    samples = find_samples(tmp_path, Choices(), Reading(), needs_labels=False).samples
    shapes = [open_volumes(s.views[""].files, s.views[""].part)[0].shape for s in samples]
    assert shapes == [(count, *frame) for count in counts]


@pytest.mark.parametrize("slices", [5, 24])
def test_a_mask_follows_an_array_whose_slices_come_last(nifti, tmp_path, slices):
    image = np.zeros((24, 24, slices), np.uint8)
    image[3:6, 10:20, 1:3] = 9
    np.save(tmp_path / "a.npy", image)
    np.save(tmp_path / "m.npy", image)
    for mask in tmp_path / "m.npy", nifti("m.nii", image.T):
        source = Source((tmp_path / "a.npy",), "slices last", (mask,))
        frames = list(read_frames(source, Reading(masks=True)))
        assert np.array_equal([frame.pixels for frame in frames], [image[..., 1]] * 2)
        assert all(np.array_equal(frame.mask, frame.pixels > 0) for frame in frames)


def test_a_mask_of_three_slices_is_not_colour(nifti, tmp_path):
    volume = np.eye(3 * 8, 9, dtype=np.uint8).reshape(3, 8, 9)
    np.save(tmp_path / "m.npy", volume.T)
    source = Source((nifti("a.nii", volume),), masks=(tmp_path / "m.npy",))
    masks = [frame.mask for frame in read_frames(source, Reading(masks=True))]
    assert np.array_equal(masks, volume[:2])
