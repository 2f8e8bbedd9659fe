import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from featurebank.data.pixels import crop_to_mask, frame_numbers, read_frames
from featurebank.data.sample import Frame, Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading


def masked(files, masks, **reading):
    source = Source(tuple(files), masks=tuple(masks))
    return list(read_frames(source, Reading(masks=True, **reading)))


@pytest.fixture
def save(tmp_path):
    def save(name, pixels):
        Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def region():
    region = np.zeros((24, 32), bool)
    region[3:9, 5:20] = True
    return region


def test_any_way_of_drawing_a_mask(save, picture, region):
    ones = region.astype(np.uint8)
    drawn = [region, ones, ones * np.uint16(256), np.dstack([0 * ones, 0 * ones, ones])]
    masks = [save(f"{number}.png", mask) for number, mask in enumerate(drawn)]
    for mask in [*masks, save("m.jpg", 255 * ones)]:
        [frame] = masked([save("a.png", picture)], [mask])
        assert np.array_equal(frame.mask, region) and np.array_equal(frame.pixels, picture)


def test_two_masks_are_joined(shared):
    folder = shared / "breast-ultrasound/benign"
    masks = list(folder.glob("benign (25)_mask*"))
    [frame] = masked([folder / "benign (25).jpg"], masks)
    first, second = (np.asarray(Image.open(path)) for path in masks)
    assert np.array_equal(frame.mask, first | second)


def test_there_is_no_falling_back_to_the_whole_image(save, picture, region, tmp_path):
    for masks, reason in [
        ([], "no mask"),
        ([tmp_path / "gone.png"], "gone.png cannot be used"),
        ([save("empty.png", region & False)], "mask is empty"),
        ([save("turned.png", region.T)], "24 x 32 pixels, but the image has 32 x 24"),
    ]:
        with pytest.raises(UnreadableError, match=reason):
            masked([save("a.png", picture)], masks)


@pytest.mark.parametrize("plane", ["acquired", "coronal", "sagittal"])
def test_a_volume_s_mask_follows_it_into_any_plane(series, nifti, tmp_path, plane):
    volume = np.zeros((6, 10, 12), np.uint8)
    volume[1:3, 2:4, 7:9] = 200
    np.save(tmp_path / "m.npy", volume.T)
    np.save(tmp_path / "channel.npy", volume.T[..., None])
    for files, mask in [
        (series(volume), nifti("m.nii.gz", volume, "SRA")),
        ([nifti("a.nii", volume, "AIL")], nifti("m2.nii", volume, "RAS")),
        ([nifti("b.nii", volume)], tmp_path / "m.npy"),
        ([nifti("c.nii", volume)], tmp_path / "channel.npy"),
    ]:
        frames = masked(files, [mask], plane=plane)
        assert len(frames) == 2
        assert all(np.array_equal(frame.mask, frame.pixels > 0) for frame in frames)


def test_a_mask_with_a_made_up_affine_is_not_mirrored(series, nifti, volume, tmp_path):
    nibabel.Nifti1Image(volume.T, np.eye(4)).to_filename(tmp_path / "m.nii")
    for files in series(volume), [nifti("a.nii", volume)]:
        with pytest.raises(UnreadableError, match="mm from the image"):
            masked(files, [tmp_path / "m.nii"])


def test_frames_are_chosen_among_those_with_a_region(nifti, volume):
    mask = np.zeros_like(volume)
    mask[3:] = 1
    source = Source((nifti("a.nii", volume),), masks=(nifti("m.nii", mask),))
    assert frame_numbers(source, Reading(masks=True)) == [3, 4, 5]
    assert frame_numbers(source, Reading(masks=True, frames=1)) == [4]


def test_one_picture_masks_a_whole_clip_but_not_a_volume(clip, save, region, tmp_path):
    frames = masked([clip("a.avi", np.zeros((3, 24, 32, 3), np.uint8))], [save("m.png", region)])
    assert np.array_equal([frame.mask for frame in frames], [region] * 3)
    np.save(tmp_path / "a.npy", np.zeros((3, 24, 32)))
    with pytest.raises(UnreadableError, match="3 frames"):
        masked([tmp_path / "a.npy"], [tmp_path / "m.png"])


@given(st.integers(0, 199), st.integers(0, 149), st.integers(1, 200), st.integers(1, 150))
def test_a_crop_holds_the_region_and_is_square_if_it_can_be(top, left, height, width):
    mask = np.zeros((200, 150), bool)
    mask[top : top + height, left : left + width] = True
    crop = crop_to_mask(Frame(mask * np.uint8(9), mask))
    assert crop.mask.sum() == mask.sum() and np.array_equal(crop.pixels > 0, crop.mask)
    assert crop.mask.shape[1] == min(crop.mask.shape[0], 150)
    assert 32 <= crop.mask.shape[0] <= max(32, 1.5 * max(height, width))
