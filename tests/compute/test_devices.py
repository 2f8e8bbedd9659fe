"""Choosing GPUs, with torch's view of them mocked, and counting cores."""

import numpy as np
import psutil
import pytest
import torch

from featurebank import FeaturebankError
from featurebank.classify import fitting
from featurebank.classify.features import Features, Task
from featurebank.classify.heads.neural import MLP, training
from featurebank.compute import devices
from featurebank.compute.handover import Handover
from featurebank.compute.processes import Pool
from featurebank.targets.classes import Classes


@pytest.fixture
def cards(monkeypatch):
    """Four, of which the first is full. The list gets each that is touched."""
    touched = []
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(devices, "_works", lambda name: touched.append(name) or name != "cuda:0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", touched.append)
    yield touched
    devices.head_device.set("auto")


def test_extraction_takes_every_card_that_has_room(cards):
    assert devices.choose_devices("auto") == ["cuda:1", "cuda:2", "cuda:3"]


@pytest.mark.parametrize(
    ("asked", "used", "touched"),
    [
        ("cuda:2", "cuda:2", {"cuda:2"}),
        ("auto", "cuda:1", {"cuda:0", "cuda:1"}),
        ("cpu", "cpu", set()),
        ("cuda:0", "cpu", {"cuda:0"}),
    ],
)
def test_a_head_touches_no_card_beyond_its_own(asked, used, touched, cards):
    devices.head_device.set(asked)
    assert (training.training_device(), set(cards)) == (used, touched)


def test_a_card_that_was_busy_is_tried_again(monkeypatch):
    attempts = [torch.ones(1), torch.OutOfMemoryError("CUDA out of memory")]

    def ones(*shape, **settings):
        if isinstance(attempt := attempts.pop(), Exception):
            raise attempt
        return attempt

    monkeypatch.setattr(torch, "ones", ones)
    assert [devices._works("cuda:9") for _ in range(3)] == [False, True, True]


def test_a_fit_gets_the_device_asked_for_and_the_cpu_if_that_is_full(monkeypatch):
    asked = []

    def full_card():
        asked.append(devices.head_device.get())
        if asked[-1] == "cuda:3":
            raise RuntimeError("GET was unable to find an engine to execute this computation")
        return "cpu"

    monkeypatch.setattr(training, "training_device", full_card)
    monkeypatch.setattr(fitting, "_warm_up", lambda kind: None)
    rows = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    features = Features(rows, np.empty((20, 0, 3), np.float32), np.empty((0, 2), int))
    task = Task(np.arange(16), np.arange(16) % 2, np.arange(16, 20), Classes(("a", "b")), "cuda:3")
    prepared = fitting.select(features, task, np.arange(16), None)
    outcome = fitting.fit(features, prepared, task, {"key": MLP(epochs=1)}, "")["key"]
    devices.head_device.set("auto")
    assert asked == ["cuda:3", "cpu"] and outcome.logits.shape == (4, 2)


@pytest.mark.parametrize(
    "error",
    [
        AssertionError("Torch not compiled with CUDA enabled"),
        RuntimeError("The NVIDIA driver is too old"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_cure(error, monkeypatch, caplog):
    def init():
        raise error

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_may_have_gpu", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", init)
    assert devices.choose_devices("auto") == devices.choose_devices("auto") == ["cpu"]
    assert caplog.text.count(str(error)) == 1 and "pip install --force-reinstall" in caplog.text
    with pytest.raises(FeaturebankError, match=f"{error}.*pip install"):
        devices.choose_devices("cuda")


def test_slurms_share_of_the_cores_is_respected(monkeypatch):
    monkeypatch.setattr(devices, "cpu_count", lambda: 64)
    for given, used in (("4", 4), ("128", 64), ("", 64)):
        monkeypatch.setenv("SLURM_CPUS_PER_TASK", given)
        assert devices.cores() == used


def test_handed_arrays_skip_the_pipe_and_stay_whole_while_they_are_held():
    handover, pool, held, slots = Handover(), Pool(1), [], set()
    for number in range(12):
        function, arguments = handover.call(np.full, 20_000 + 9 * number, number)
        sent = pool.submit(function, *arguments).result()
        assert len(sent.rest) < 1000
        slots.add(sent.slot)
        held = [*held[-1:], handover.received(sent)[5:]]
        assert [set(each) for each in held] == [{n} for n in range(max(0, number - 1), number + 1)]
    pool.stop()
    assert len(slots) == 3


def test_results_that_are_all_held_take_only_so_many_files():
    handover, held, before = Handover(), [], psutil.Process().num_fds()
    for number in range(600):
        function, arguments = handover.call(np.full, 5000, number)
        held.append(handover.received(function(*arguments)))
    assert [each[-1] for each in held] == list(range(600))
    assert psutil.Process().num_fds() - before < 300
