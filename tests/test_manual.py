"""The manual's commands and code, run page by page on generated data.

To be quick, images are small, searches and folds are few, and only the README draws reports.
"""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from distributed import LocalCluster
from nbclient import NotebookClient

from featurebank import extract_features
from featurebank.commands.program import program
from featurebank.extract.encoders.backbones import BACKBONES
from featurebank.extract.encoders.building import bare_model
from featurebank.report import page as report_page
from featurebank.support.files import cache_folder
from tests import exams
from tests.helpers import grainy, save
from tests.slides.making import write_slide

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNABLE = re.compile(r"^featurebank |^```python", re.MULTILINE)


def cohort(folder, seed, patients=10):
    """Two images of each patient, and a table about them."""
    rows = []
    for number in range(2 * patients):
        patient, kind = number // 2, exams.KINDS[number // 2 % 2]
        file = f"{kind}/Case-{seed}{patient}/{number}_{kind}.png"
        save(grainy(kind, [seed, number]), folder / file)
        rows.append([file, kind, f"Case-{seed}{patient}", "fm"[patient % 3 > 0], 40 + patient % 7])
    table = pd.DataFrame(rows, columns=["file", "label", "patient", "sex", "age"])
    patient = np.arange(len(rows)) // 2
    return table.assign(
        projection=np.resize(["ap", "pa"], len(rows)),
        scanner="A",
        site=np.array(["north", "south"])[patient // 2 % 2],
        severity=np.array(["none", "mild", "severe"])[patient % 3],
        effusion=patient % 2,
        mass=1 * (patient < patients / 2),
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    (table := cohort(folder / "scans", 1)).to_excel(folder / "cohort.xlsx", index=False)
    cohort(folder / "tiles", 2)
    cohort(folder / "other-hospital", 3, 4).to_csv(folder / "other-hospital.csv", index=False)
    clinical = ["patient", "age", "sex"]
    table[clinical].drop_duplicates().to_excel(folder / "clinical.xlsx", index=False)
    new = cohort(folder / "new-scans", 4, 2)[clinical].drop_duplicates()
    new.to_csv(folder / "new-clinical.csv", index=False)
    pd.DataFrame({"Image": table["file"], "volume": rng.random(20)}).to_csv(
        folder / "radiomics.csv"
    )
    np.save(folder / "embeddings.npy", rng.random((20, 8)))
    (folder / "embeddings.txt").write_text("\n".join(table["file"]))
    exams.mrnet(folder / "MRNet", train=6, valid=2, slices=1)
    exams.dicom_tree(folder / "export", patients=4, slices=2)
    exams.clips(folder / "clips", count=4, frames=2)
    for number, row in table.iloc[::2].iterrows():
        stain = np.multiply.outer(grainy(row["label"], number, (200, 200)), [0.5, 0.3, 0.4]) + 90
        pixels = np.pad(stain, [(40, 40), (40, 40), (0, 0)], constant_values=240).astype(np.uint8)
        write_slide(folder / "slides" / f"S{number}.tif", pixels, 2.0)
    cases = table.iloc[::2][["patient", "label"]].assign(
        slide_id=lambda t: "S" + t.index.astype(str)
    )
    cases.to_csv(folder / "cases.csv", index=False)
    exams.medmnist(folder / "bloodmnist.npz", (6, 2, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEATUREBANK_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name, size in {
            "dinov2_s": 28,
            "resnet18": 32,
            "resnet50": 32,
            "squeezenet1_1": 32,
        }.items():
            patch.setitem(BACKBONES, name, replace(BACKBONES[name], size=size))
        # Seeded, since CI cannot reach torchvision's weights.
        (cache_folder() / "weights").mkdir()
        torch.manual_seed(0)
        state = bare_model("squeezenet1_1", 32).state_dict()
        torch.save(state, cache_folder() / "weights" / f"{BACKBONES['squeezenet1_1'].tag}.pth")
        extract_features(folder / "scans", folder / "bank.h5", backbone="dinov2_s", texture="glcm")
        yield folder


def run_command(line, capsys, request):
    if "HOST:PORT" in line:
        line = line.replace("tcp://HOST:PORT", request.getfixturevalue("scheduler"))
    command, _, saved_as = line.partition(" > ")
    words = [
        str(found)
        for word in shlex.split(command, comments=True)[1:]
        for found in (sorted(Path().glob(word)) if "*" in word else [word])
    ]
    if words[0] == "tune" or "--recipe" in words:
        words += ["--budget=1", "--folds=2"]
    elif words[0] == "run" and not re.search("--fold|--leave-out", line):
        words += ["--folds=2"]
    capsys.readouterr()
    assert not program(words, standalone_mode=False)
    printed = capsys.readouterr().out
    assert printed
    if saved_as:
        Path(saved_as.split()[0]).write_text(printed)


@pytest.fixture
def scheduler():
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(processes=False, host="127.0.0.1", protocol="tcp", **settings) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    "page", [p for p in PAGES if RUNNABLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_pages_examples_run(page, files, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    if page.name != "README.md":
        monkeypatch.setattr(report_page, "write_report", lambda *arguments: None)
    if page.name in ("clusters.md", "features.md"):  # these make the bank
        Path("bank.h5").unlink()
    variables = {}
    for language, code in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python" and "SLURMCluster" not in code:
            exec(code, variables)
        tasks = re.search(r"--array=0-(\d+)", code)
        for line in re.findall(r"(?m)^featurebank .*", code.replace("\\\n", "")):
            for task in range(int(tasks[1]) + 1 if tasks else 1):
                run_command(line.replace("$SLURM_ARRAY_TASK_ID", str(task)), capsys, request)


def test_the_notebook_goes_from_arrays_to_a_report_and_predictions(tmp_path):
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [o["data"]["text/html"] for o in outputs if "text/html" in o.get("data", ())]
    bank, results, labelled, _ = shown
    assert "60 samples, 30 patients" in bank and "<table" in bank
    assert "<td>KNeighborsClassifier</td>" in results and "on new patients" in results
    pairs = re.findall(r"<td>([a-z]+)</td>\s*<td>([a-z]+)</td>", labelled)
    assert len(pairs) == 8 and all(truth == predicted for truth, predicted in pairs)
    assert "KNeighborsClassifier" in (tmp_path / "out/report.html").read_text("utf-8")


def prose(page):
    """Without code blocks, whose comments would pass for headings."""
    return re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))


def relative_links(page):
    """The file and the anchor of each."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda p: p.name)
def test_links_lead_to_pages_and_headings(page):
    for file, anchor in relative_links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {file for file, _ in relative_links(readme)}
