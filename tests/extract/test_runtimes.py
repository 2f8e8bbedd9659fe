"""The torch path, on whatever devices there are: always the CPU, and CUDA or MPS if present."""

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from featurebank import FeaturebankError, extract_features
from featurebank.bank.parts import rounded
from featurebank.compute.devices import choose_devices
from featurebank.extract.encoders.backbones import IMAGENET
from featurebank.extract.encoders.building import build_reader
from featurebank.extract.encoders.weights import find_weights
from featurebank.extract.runtimes import eager, open_runtime
from featurebank.extract.runtimes.eager import TorchRuntime, resized
from featurebank.options import RuntimeOptions
from featurebank.spec import Network
from tests.helpers import grainy

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 64, 64, 3), np.uint8)


@pytest.mark.parametrize("devices", [choose_devices("auto"), ["cpu", "cpu"]])
@pytest.mark.parametrize(
    ("precision", "least"), [("fp32", 0.9999), ("fp16", 0.999), ("bf16", 0.99)]
)
def test_torch_agrees_with_the_compiled_runtime(devices, precision, least):
    network = Network("resnet18", "depths", "resnet18.a1_in1k", "", *IMAGENET)
    weights = find_weights("resnet18", None)
    expected = (
        open_runtime(network, 64, weights, RuntimeOptions(device="cpu")).start(IMAGES[:3])().rows
    )
    runtime = TorchRuntime(build_reader(network, 64, weights), devices, precision, 64)
    features = runtime.start(IMAGES[:3])().rows
    similarity = torch.cosine_similarity(torch.tensor(features), torch.tensor(expected))
    assert similarity.min() > least
    assert sum(runtime.widths) == 2560


class Cramped(torch.nn.Module):
    def __init__(self, room):
        super().__init__()
        self.room = room

    def forward(self, images):
        if len(images) > self.room:
            raise (
                RuntimeError("MPS backend out of memory")
                if len(images) < 7
                else torch.OutOfMemoryError()
            )
        return (images.float().mean((1, 2)),)


def test_the_batch_shrinks_until_it_fits():
    features = TorchRuntime(Cramped(2), ["cpu"], "fp32", 64).start(IMAGES)().rows
    np.testing.assert_allclose(features, IMAGES.mean(axis=(1, 2)), rtol=1e-5)
    with pytest.raises(FeaturebankError, match="--device cpu"):
        TorchRuntime(Cramped(0), ["cpu"], "fp32", 64).start(IMAGES)


@pytest.mark.parametrize(("seconds", "expected"), [(600, [3, 3, 1]), (-1, [7])])
def test_a_batch_that_has_shrunk_grows_back_after_a_while(seconds, expected, monkeypatch):
    monkeypatch.setattr(eager, "CRAMPED_SECONDS", seconds)
    runtime, sizes = TorchRuntime(Cramped(3), ["cpu"], "fp32", 64), []
    runtime.start(IMAGES)()
    reader = runtime._lanes[0].reader
    reader.room = 9
    reader.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    runtime.start(IMAGES)()
    assert sizes == expected


class Loud(torch.nn.Module):
    def forward(self, images):
        return ((images[:, 0, 0].float() @ torch.full((3, 1), 1000.0)).float(),)


def test_rows_that_overflow_half_precision_are_done_again_in_full():
    features = TorchRuntime(Loud(), ["cpu"], "fp16", 64).start(IMAGES)().rows
    np.testing.assert_allclose(features[:, 0], 1000 * IMAGES[:, 0, 0].sum(axis=1), rtol=1e-2)


def test_a_torchvision_network_stays_frozen_on_its_device(tmp_path):
    model = torchvision.models.shufflenet_v2_x1_0().eval()
    torch.save(model.state_dict(), tmp_path / "w.pt")
    network = Network("shufflenet_v2_x1_0", "depths", "", "", *IMAGENET)
    reader = build_reader(network, 64, tmp_path / "w.pt")
    *blocks, grids = reader(torch.from_numpy(IMAGES))
    rows, patches = TorchRuntime(reader, ["cpu"] * 2, "fp32", 64).start(IMAGES, patches=True)()
    np.testing.assert_allclose(rows, torch.cat(blocks, dim=1), atol=1e-5)
    for (codes, (low, step)), grid in zip(patches, grids.flatten(1, 2).numpy(), strict=True):
        assert (np.abs(low + codes * step - grid) <= step / 2 + 1e-5).all()


class Gridded(torch.nn.Module):
    """Its patches overflow half precision where an image's first pixel is bright."""

    def forward(self, images):
        pixels = images[:, :4, :4].float()
        gains = torch.diag(torch.tensor([1.0, 0.0, 2.0]))
        grid = pixels @ gains * torch.where(pixels[:, :1, :1, :1] > 127, 256, 1)
        return pixels.mean((1, 2)), (grid @ torch.eye(3)).float()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_patches_are_rounded_on_the_device_as_they_are_on_the_cpu(precision):
    _, grids = Gridded()(torch.from_numpy(IMAGES))
    assert 0 < (grids.flatten(1).amax(1) > torch.finfo(torch.float16).max).sum() < len(IMAGES)
    _, patches = TorchRuntime(Gridded(), ["cpu"], precision, 64).start(IMAGES, patches=True)()
    for (codes, scale), grid in zip(patches, grids.flatten(1, 2).numpy(), strict=True):
        expected = rounded(grid)
        np.testing.assert_array_equal(codes, expected[0], strict=True)
        np.testing.assert_array_equal(scale, expected[1], strict=True)


@pytest.mark.parametrize("message", ["CUDA out of memory", "unable to find an engine"])
def test_one_full_card_does_not_end_the_job(message, caplog):
    runtime = TorchRuntime(Cramped(9), ["cpu"] * 4, "fp32", 64)

    def full(images):
        raise RuntimeError(message)

    runtime._lanes[1].reader = full
    for _ in range(2):
        np.testing.assert_allclose(
            runtime.start(IMAGES)().rows, IMAGES.mean(axis=(1, 2)), rtol=1e-5
        )
    assert caplog.text.count("Going on without") == 1


@given(st.integers(64, 200), st.integers(64, 200), st.sampled_from([(), (3,)]))
def test_resizing_on_the_device_is_pillows(height, width, channels):
    pixels = grainy("fine", 0, (height, width, *channels))
    expected = Image.fromarray(pixels).resize((64, 64), Image.Resampling.BICUBIC).convert("RGB")
    errors = np.abs(
        resized(torch.from_numpy(pixels)[None], 64)[0].numpy() - np.array(expected, int)
    )
    assert np.quantile(errors, 0.99) <= 1 and errors.mean() < 0.3


@pytest.mark.parametrize("is_faithful", [True, False])
def test_frames_go_whole_to_a_device_that_resizes_them_faithfully(
    is_faithful, tmp_path, monkeypatch
):
    images = [grainy("fine", 0, (90, 70)), IMAGES[0], grainy("fine", 1, (90, 70)), IMAGES[1, :50]]
    options = {"backbone": torch.nn.Conv2d(3, 4, 8, 8), "size": 32, "device": "cpu"}
    expected = extract_features(images, tmp_path / "a.h5", **options).features("Conv2d")
    shapes, start = [], TorchRuntime.start

    def watched(runtime, batch, patches=False):
        runtime.resizes = True
        shapes.append([image.shape for image in batch])
        return start(runtime, batch, patches)

    monkeypatch.setattr(TorchRuntime, "start", watched)
    if not is_faithful:
        monkeypatch.setattr(eager, "resized", lambda x, size: resized(x[:, :size, :size], size))
    found = extract_features(images, tmp_path / "b.h5", **options).features("Conv2d")
    np.testing.assert_allclose(found, expected, atol=1e-3)
    squares = [(32, 32, *image.shape[2:]) for image in images]
    assert shapes[-1] == ([image.shape for image in images] if is_faithful else squares)
