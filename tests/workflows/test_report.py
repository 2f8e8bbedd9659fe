import base64
import os
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from featurebank import run_recipe, sweep
from featurebank.report import FIGURE_NAMES
from tests.helpers import grainy, save

CLASSES = ("<b>x&y</b>", "=1+$a$")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("report"), []
    for number in range(24):
        name = f"={number}<i>.png"
        save(grainy("fine", number % 23), folder / "data" / name)
        rows.append({"file": name, "label": CLASSES[number % 2], "patient": f"secret{number // 2}"})
    pd.DataFrame(rows).to_csv(folder / "table.csv", index=False)
    options = {"head": "mlp", "budget": 2, "params": "epochs=3", "select": "elasticnet", "folds": 2}
    run_recipe(
        folder / "data",
        folder / "out",
        labels=folder / "table.csv",
        texture="glcm",
        jobs=2,
        **options,
    )
    return folder


def test_the_page_is_self_contained_and_shows_names_as_typed(folder):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    url, requests, complaints = (folder / "out" / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.goto(url)
        text = page.inner_text("body")
        page.emulate_media(media="print")
        printed = page.inner_text("body")
        widths = page.eval_on_selector_all(
            "img", "images => images.map(image => image.naturalWidth)"
        )
    assert [request for request in requests if not request.startswith("data:")] == [url]
    assert complaints == [] and len(widths) >= 10 and all(widths)
    assert all(name in text for name in (*CLASSES, "=23<i>.png", "labels conflict"))
    assert "ethics approval" in printed and "ethics approval" not in text
    assert "secret" not in printed and str(folder) not in text


def test_figures_are_written_twice_with_names_as_typed(folder):
    figures = folder / "out" / "figures"
    assert (
        {f.stem for f in figures.glob("*.svg")}
        == {f.stem for f in figures.glob("*.png")}
        == set(FIGURE_NAMES) - {"grid", "agreement", "bland-altman", "sites", "learning-curve"}
    )
    assert set(CLASSES) <= set(ElementTree.parse(figures / "confusion.svg").getroot().itertext())


def test_pictures_appear_only_on_request(folder):
    jpeg = "data:image/jpeg;base64," + base64.b64encode(b"\xff\xd8\xff").decode()
    assert jpeg not in (folder / "out" / "report.html").read_text("utf-8")
    sweep(
        folder / "out" / "bank.h5",
        folder / "shown",
        heads="svm",
        thumbnails=True,
        data=folder / "data",
        jobs=2,
    )
    assert jpeg in (folder / "shown" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["predictions", "duplicates", "suspects", "all-predictions"])
def test_no_cell_is_a_formula_and_ids_still_name_their_files(name, folder):
    table = pd.read_csv(folder / "out" / f"{name}.csv", dtype=str)
    assert not table.stack().str.startswith(("=", "+", "@")).any()
    assert len(table) and all((folder / "data" / id).is_file() for id in table["id"])
