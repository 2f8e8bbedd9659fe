"""What a user sees when a command is interrupted, cannot write, or is given the wrong file."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from featurebank import FeaturebankError, load_model, open_bank
from tests.helpers import CLI, blobs, class_folders, cli, wait_for_worker

OLD = Path(__file__).parents[1] / "fixtures" / "version-1"
INTERRUPTED = "Interrupted. Run the same command again to resume.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="signals a process group")
@pytest.mark.parametrize("delay", [0, 0.05, 0.3])
@pytest.mark.parametrize(
    "command", ["sweep b.h5 --repeats 50", "extract --texture glcm --augment 100"]
)
def test_ctrl_c_as_workers_start_gives_one_line(command, delay, tmp_path):
    blobs(tmp_path / "b.h5")
    class_folders(tmp_path / "data", count=40)
    parent = psutil.Popen(
        [*CLI, *command.split(), "--jobs=2"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for_worker(parent)
    time.sleep(delay)
    os.killpg(parent.pid, signal.SIGINT)
    said = parent.communicate()[1]  # returns once the workers have gone too
    assert (parent.returncode, said.split("already done.\n")[-1]) == (130, INTERRUPTED)


@pytest.mark.parametrize("handling", ["raise ImportError", "time.sleep(0.01)"])
def test_ctrl_c_outlasts_a_library_that_catches_it(handling):
    script = f"""
import signal, time
from featurebank.commands.interrupts import ending_at_ctrl_c
signal.signal(signal.SIGINT, signal.SIG_DFL)
with ending_at_ctrl_c():
    try:
        signal.raise_signal(signal.SIGINT)
    except BaseException:
        while True:
            {handling}
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, INTERRUPTED)


def test_a_sweep_with_no_room_for_its_journal_says_so_and_runs_later(tmp_path):
    resource = pytest.importorskip("resource")
    sweep = ["sweep", blobs(tmp_path / "b.h5"), "--heads=ridge", "--no-report", "--jobs=1"]

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # Python would cut its own compiled files short too.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    said = cli(*sweep, cwd=tmp_path, preexec_fn=no_room, env=environment, status=1).stderr
    assert said.startswith("Error: The disk is full") and said.count("\n") == 1
    cli(*sweep, cwd=tmp_path)


def test_a_journal_that_cannot_be_made_is_explained(tmp_path):
    (tmp_path / "out" / ".work").mkdir(parents=True)
    (tmp_path / "out" / ".work" / "journal").touch()
    said = cli("sweep", blobs(tmp_path / "b.h5"), "-o", tmp_path / "out", status=1).stderr
    assert said.startswith("Error: Cannot use") and said.count("\n") == 1


def test_info_shows_what_a_model_holds(tmp_path):
    shutil.copy(OLD / "resnet18.fbm", tmp_path / "model.fbm")
    shown = cli("info", tmp_path).stdout
    for fact in ("coarse=0.3201", "logistic: C=0.1", "512 columns", "median:size=3", "numpy="):
        assert fact in shown


def test_info_on_a_neural_model_needs_no_torch():
    script = "import sys; from featurebank.commands import main\n"
    script += "try: main()\nfinally: assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "info", OLD / "mlp.fbm", "--json"]
    info = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert info["head"] == "mlp" and list(info["cutoffs"]) == info["classes"]
    assert all(held["spec"]["size"] for held in info["feature_sets"].values())


def test_info_on_half_a_model_says_so(tmp_path):
    (tmp_path / "half.fbm").write_bytes((OLD / "ridge.fbm").read_bytes()[:2000])
    assert "truncated" in cli("info", tmp_path / "half.fbm", status=1).stderr


def test_a_model_and_a_bank_are_told_apart():
    with pytest.raises(FeaturebankError, match="is a model, not a bank"):
        open_bank(OLD / "ridge.fbm")
    with pytest.raises(FeaturebankError, match="such as a bank"):
        load_model(OLD / "bank.h5")
