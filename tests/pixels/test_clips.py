import tracemalloc

import numpy as np
import pytest
from PIL import Image

from featurebank.data.pixels import frame_numbers, read_frames
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError
from featurebank.spec import Reading

FRAMES = np.stack([np.full((32, 48, 3), (20 * n, 128, 40), np.uint8) for n in range(12)])


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.MOV", "mpeg4"), ("a.mpg", "mpeg2video")],
)
def test_frames_come_in_order_and_in_rgb(read, clip, name, codec):
    path = clip(name, FRAMES, codec)
    assert np.abs(read(path) - FRAMES.astype(int)).max() < 9
    assert np.array_equal(read(path, frames=3), read(path)[[2, 6, 10]])
    assert np.array_equal(read(path, only=[7, 1, 1]), read(path)[[7, 1, 1]])


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_animations(read, tmp_path, name):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / name, save_all=True, append_images=rest)
    assert np.array_equal(read(tmp_path / name), FRAMES)


def test_a_phone_s_rotation_is_applied(read, clip):
    frames = np.zeros((2, 32, 48, 3), np.uint8)
    frames[:, :16, :16] = 255
    pixels = read(clip("a.mp4", frames, rotation=90))  # anticlockwise
    assert pixels.shape == (2, 48, 32, 3)
    assert pixels[0, -8, 8, 0] > 200


@pytest.mark.filterwarnings("ignore:Some clips have damaged frames")
def test_frames_are_chosen_from_those_that_decode(read, clip):
    noise = np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8)
    path = clip("a.avi", noise, "mjpeg", "yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 10 < len(frame_numbers(Source((path,)), Reading())) < 25
    assert len(read(path, frames=8)) == 8


def test_memory_does_not_grow_with_length(clip, dicom):
    frames = np.zeros((200, 128, 128, 3), np.uint8)
    for path in clip("a.avi", frames), dicom("a.dcm", frames, "RGB"):
        next(read_frames(Source((path,)), Reading()))  # imports are not counted
        tracemalloc.start()
        count = sum(1 for _ in read_frames(Source((path,)), Reading()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 200 and peak < frames.nbytes / 10


def test_a_playlist_is_not_followed(read, clip, tmp_path):
    clip("real.avi", FRAMES)
    (tmp_path / "a.avi").write_text("ffconcat version 1.0\nfile real.avi\n")
    with pytest.raises(UnreadableError):
        read(tmp_path / "a.avi")
