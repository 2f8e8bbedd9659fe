"""Set up featurebank in .venv if that is still to do, then run a task.

python3 tasks.py demo    the demo
python3 tasks.py test    the tests; further arguments go to pytest
python3 tasks.py lint    ruff, mypy and the import rules
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TASKS = {
    "demo": [["featurebank", "demo"]],
    "test": [["pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]],
    "lint": [
        ["ruff", "check", "."],
        ["ruff", "format", "--check", "."],
        ["lint-imports"],
        ["mypy"],
    ],
}


def run(*command, **environment):
    if status := subprocess.call(command, cwd=ROOT, env=os.environ | environment):
        sys.exit(status)


def set_up():
    wanted, stamp = (ROOT / "pyproject.toml").read_bytes(), ROOT / ".venv" / "installed"
    if not (stamp.is_file() and stamp.read_bytes() == wanted):
        print("Installing into .venv: several gigabytes, most of it PyTorch.", flush=True)
        run(sys.executable, "-m", "venv", ".venv")
        run(PROGRAMS / "python", "-m", "pip", "install", "-q", "--no-compile", "-e", ".[dev]")
        stamp.write_bytes(wanted)


def main(task="", *arguments):
    if task not in TASKS:
        sys.exit(__doc__)
    if sys.hexversion < 0x030B0000:
        sys.exit("featurebank needs Python 3.11 or later.")
    set_up()
    # The tests already run a process per core.
    threads = {"OMP_NUM_THREADS": "1"} if task == "test" else {}
    for program, *options in TASKS[task]:
        run(PROGRAMS / program, *options, *arguments, **threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
