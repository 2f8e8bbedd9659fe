"""What `help()`, editors and mypy see of the public functions."""

import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import pytest

import featurebank
from featurebank.commands.program import program

ROOT = Path(__file__).resolve().parents[1]
FUNCTIONS = {"run": "run_recipe", "extract": "extract_features", "tune": "tune_head"}
FUNCTIONS |= {"import": "import_features"}
FUNCTIONS |= {name: name for name in ("demo", "preview", "sweep", "predict", "explain", "evaluate")}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_help_shows_every_option_of_the_command(command):
    function = getattr(featurebank, FUNCTIONS[command])
    parameters = inspect.signature(function).parameters
    options = {p.name for p in program.commands[command].params if p.opts[-1].startswith("--")}
    keywords = {name for name, p in parameters.items() if p.kind is p.KEYWORD_ONLY}
    assert (
        keywords - {"groups", "trust"} <= options <= {*parameters, "output"} and len(keywords) > 5
    )
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    for name in keywords:
        assert re.search(rf"^ +{name}: [\w(\[-]", shown, re.MULTILINE), name
    assert "{" not in function.__doc__


def test_the_manuals_arguments_keep_their_places():
    rows = re.findall(r"(?m)^\| `(\w+)\((.*?)\)`", (ROOT / "docs/python.md").read_text("utf-8"))
    assert {name for name, _ in rows} == {name for name in featurebank.__all__ if name.islower()}
    for name, shown in rows:
        wanted = [argument.partition("=")[0] for argument in shown.split(", ")]
        assert (
            list(inspect.signature(getattr(featurebank, name)).parameters)[: len(wanted)] == wanted
        )


SCRIPT = """\
from pathlib import Path
import featurebank

bank = featurebank.extract_features("scans", Path("b.h5"), backbone=["resnet18"], labels=Path("t"))
results = featurebank.sweep(bank, "out", heads="svm,ridge", select=["pca"], test_size=0.2)
featurebank.tune_head(bank, "svm", "out", budget=30, labels=["a.csv", Path("b.csv")])
table = featurebank.predict(results.model, "new", jobs=2)
value: float = results.estimate.value
featurebank.sweep(bank, heads=[object(), "svm"], folds=[([0], [1])], groups=[1, 2])
featurebank.sweep(bank, hedas="svm")  # wrong
featurebank.sweep(bank, folds="five")  # wrong
featurebank.sweep(bank, select=["lasso"])  # wrong
featurebank.extract_features(texture="gabor")  # wrong
featurebank.predict(results.model)  # wrong
text: str = results.estimate.value  # wrong
"""


def test_mypy_finds_the_wrong_options_and_no_others(tmp_path):
    (script := tmp_path / "study.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", script]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {n for n, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}
    assert set(map(int, re.findall(r":(\d+): error", found))) == wrong, found
