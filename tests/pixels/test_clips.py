import subprocess
import sys
import tracemalloc

import av
import numpy as np
import pytest
from PIL import Image

from featurebank.data.pixels import frame_numbers, read_frames
from featurebank.data.sample import Source
from featurebank.errors import FeaturebankError, UnreadableError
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


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phone_s_rotation_and_mirror_are_applied(read, clip, turns, mirror):
    frames = np.zeros((2, 32, 48, 3), np.uint8)
    frames[:, :16, :16] = 255
    shown = np.rot90(frames, turns, axes=(1, 2))  # anticlockwise
    pixels = read(clip("a.mp4", frames, rotation=90 * turns, mirror=mirror))
    assert np.array_equal(pixels > 127, (shown[:, :, ::-1] if mirror else shown) > 127)


def write_lossless(path, frame, **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", rate=25)
        stream.height, stream.width, stream.pix_fmt = frame.height, frame.width, frame.format.name
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        container.mux(stream.encode(frame) + stream.encode())
    return path


@pytest.mark.parametrize(("space", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
@pytest.mark.parametrize(("span", "black", "luma", "chroma"), [(1, 16, 219, 224), (2, 0, 255, 255)])
def test_the_stated_matrix_and_range_are_used(
    read, tmp_path, space, red, blue, span, black, luma, chroma
):
    rgb = np.array([220, 30, 60])
    r, _, b = rgb / 255
    y = rgb / 255 @ [red, 1 - red - blue, blue]
    u, v = (b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)
    levels = np.rint([black + luma * y, 128 + chroma * u, 128 + chroma * v]).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(np.tile(levels[:, None, None], (16, 16)), "yuv444p")
    path = write_lossless(tmp_path / "a.mkv", frame, colorspace=space, color_range=span)
    assert np.abs(read(path) - rgb).max() <= 2


def test_grey_clips_keep_their_levels(read, picture, tmp_path):
    plain = av.VideoFrame.from_ndarray(picture, "gray")
    deep = av.VideoFrame.from_ndarray(picture.astype(np.uint16) * 16, "gray16le")
    assert np.array_equal(read(write_lossless(tmp_path / "a.mkv", plain))[0, ..., 0], picture)
    assert np.abs(read(write_lossless(tmp_path / "b.mkv", deep))[0] - picture.astype(int)).max() < 2


def test_without_pyav_a_clip_stops_the_job(read, clip, monkeypatch):
    path = clip("a.mp4", FRAMES)
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(FeaturebankError, match=r"pip install .*\[video\]") as raised:
        read(path)
    assert not isinstance(raised.value, UnreadableError)  # which would only skip the file


def test_pictures_do_not_import_pyav(picture, tmp_path):
    for name in "a.png", "a.gif":
        Image.fromarray(picture).save(tmp_path / name)
    script = """
import pathlib, sys
from featurebank.data.pixels import read_frames
from featurebank.data.sample import Source
from featurebank.spec import Reading
for path in pathlib.Path(sys.argv[1]).iterdir():
    [frame] = read_frames(Source((path,)), Reading())
assert "av" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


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


def test_tags_need_not_be_utf_8(read, clip):
    path = clip("a.avi", FRAMES)
    assert b"Lavf" in path.read_bytes()  # the tag that names the writer
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert len(read(path)) == len(FRAMES)
