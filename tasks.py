"""Set up featurebank in .venv if that is still to do, then run a task.

python3 tasks.py demo      the demo
python3 tasks.py test      the tests; further arguments go to pytest
python3 tasks.py lint      ruff, mypy and the import rules
python3 tasks.py lowest    the tests in .venv-lowest, with every library at its lower bound
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PROGRAMS = "Scripts" if os.name == "nt" else "bin"
TEST = ["pytest", "-q", "-n", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
TASKS = {
    "demo": [["featurebank", "demo"]],
    "test": [TEST],
    "lowest": [TEST],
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


def set_up(venv, lowest):
    wanted, stamp = (ROOT / "pyproject.toml").read_text(encoding="utf-8"), venv / "installed"
    if stamp.is_file() and stamp.read_text(encoding="utf-8") == wanted:
        return
    print(f"Installing into {venv.name}: several gigabytes, most of it PyTorch.", flush=True)
    run(sys.executable, "-m", "venv", venv)
    libraries = wanted[wanted.index("dependencies") : wanted.index("all = ")]
    pins = [bound.replace(">=", "==") for bound in re.findall(r'"(\S+>=[^"]+)"', libraries)]
    pip = [venv / PROGRAMS / "python", "-m", "pip"]
    run(*pip, "install", "-q", "--no-compile", "-e", ".[dev]", *pins * lowest)
    stamp.write_text(wanted, encoding="utf-8")


def main(task="", *arguments):
    if task not in TASKS:
        sys.exit(__doc__)
    if sys.hexversion < 0x030B0000:
        sys.exit("featurebank needs Python 3.11 or later.")
    venv = ROOT / (".venv-lowest" if task == "lowest" else ".venv")
    set_up(venv, task == "lowest")
    # pip compiled nothing, so each of the many processes would compile what it imports again.
    environment = {"PYTHONDONTWRITEBYTECODE": ""}
    if TEST in TASKS[task]:
        environment["OMP_NUM_THREADS"] = "1"  # the tests already run a process per core
    for program, *options in TASKS[task]:
        run(venv / PROGRAMS / program, *options, *arguments, **environment)


if __name__ == "__main__":
    main(*sys.argv[1:])
