"""Names in other scripts. A font that lacks them draws two names of one length alike."""

import os
import unicodedata

import numpy as np
import pytest
from matplotlib import font_manager

from benchmarks.common import made_bank
from featurebank import sweep
from featurebank.report import fonts
from featurebank.report.sheet import Tile, draw_sheet

PAIRS = [("良性", "恶性"), ("がん", "カゼ"), ("양성", "악성")]


@pytest.fixture
def cjk_font():
    if not fonts.fonts_for(["良が양"]):
        reason = "the system has no Chinese, Japanese and Korean font"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


def sheet(folder, heading, name):
    tile = Tile(name, "", [np.zeros((96, 96, 3), np.uint8)])
    draw_sheet({heading: [tile]}, ["resized"], folder / "sheet.png")
    return (folder / "sheet.png").read_bytes()


@pytest.mark.parametrize(("one", "other"), PAIRS)
def test_the_preview_draws_classes_and_files(one, other, cjk_font, tmp_path, caplog):
    drawn = sheet(tmp_path, one, one)
    assert sheet(tmp_path, other, one) != drawn != sheet(tmp_path, one, other)
    assert sheet(tmp_path, one, unicodedata.normalize("NFD", one)) == drawn
    assert not caplog.records


def report(folder):
    values = np.random.default_rng(0).normal(size=(30, 3))
    labels = [one for one, _ in PAIRS] * 10
    bank = made_bank(folder / "b.h5", values, labels, **{"特徴": values})
    sweep(bank, folder / "out", heads="ridge", folds=2, jobs=1)


def test_no_figure_lacks_a_glyph(cjk_font, tmp_path, monkeypatch, caplog):
    missing = []
    monkeypatch.setattr(
        "matplotlib._text_helpers.warn_on_missing_glyph", lambda *a: missing.append(a)
    )
    report(tmp_path)
    assert not missing and "font" not in caplog.text


def test_with_no_font_there_is_one_warning(tmp_path, monkeypatch, caplog, recwarn):
    (tmp_path / "broken.ttf").write_text("no font")
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [str(tmp_path / "broken.ttf")])
    report(tmp_path)
    assert sum("font" in message for message in caplog.messages) == 1
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
