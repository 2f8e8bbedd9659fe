"""Which question some labels ask, and what each label means."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurebank import FeaturebankError
from featurebank.options import CompareOptions
from featurebank.targets import Given, target_for

RNG = np.random.default_rng(0)
AGES = RNG.integers(25, 59, 200)


def read(labels, heading="", **options):
    labels, count = np.array(list(map(str, labels)), object), len(labels)
    ids = np.array([f"{n}.png" for n in range(count)])
    given = Given(labels, ids, np.arange(count), np.ones(count, bool), heading)
    target = target_for(given, CompareOptions(**options))
    return target, target.encode(labels)


@pytest.mark.parametrize(
    ("labels", "heading", "kind"),
    [
        (AGES, "", "number"),
        (AGES[:12], "", "number"),
        (AGES[:8], "Patient Age", "number"),
        (AGES // 5 * 5, "age_approx", "number"),
        (np.arange(0, 90, 5).repeat(20), "", "number"),
        (np.arange(18).repeat(10), "age", "number"),
        (RNG.integers(1, 96, 2000), "", "number"),
        (RNG.integers(2500, 4500, 100), "", "number"),
        (RNG.normal(size=30).round(3), "", "number"),
        ([f"{age:03}Y" for age in AGES[:8]], "", "number"),
        ([f"{value:.1f}".replace(".", ",") for value in RNG.random(50) * 9], "", "number"),
        (np.arange(5).repeat(20), "", "classes"),
        (np.arange(11).repeat(20), "", "classes"),
        (np.arange(1, 31).repeat(20), "", "classes"),
        (np.arange(1, 5).repeat(20), "age_group", "classes"),
        (np.repeat([0, 0.5, 1, 2, 3], 20), "CDR", "classes"),
        (np.repeat([40, 100, 200, 400], 20), "", "classes"),
        (
            np.repeat([140, 153, 162, 174, 185, 250, 401, 428, 486, 491, 585, 715], 20),
            "",
            "classes",
        ),
        (["3+3", "3+4", "4+3", "4+4", "4+5"] * 9, "", "classes"),
        (["20-29", "30-39", "40-49", "50-59", "60-69"] * 9, "age", "classes"),
        (["carcinoma, ductal", "carcinoma, lobular", "normal"] * 9, "", "classes"),
        (["KL=0", "KL=1"] * 9, "", "classes"),
        (["A|B", "A", "B", "No Finding"] * 9, "", "multilabel"),
        (["A; B", "A", "B", "none"] * 9, "", "multilabel"),
        (["['A', 'B']", "['A']", "['B']", "[]"] * 9, "", "multilabel"),
    ],
)
def test_the_kind_follows_from_the_labels(labels, heading, kind):
    assert read(labels, heading)[0].name == kind


def test_whole_numbers_that_stay_classes_get_a_hint():
    assert "--target grades" in read(np.arange(5).repeat(9))[0].notes[0]
    assert not read(np.arange(5).repeat(9), target="classes")[0].notes
    assert not read(np.arange(2).repeat(9))[0].notes


@pytest.mark.parametrize("ids", [np.arange(100), 9_000_000 + RNG.permutation(10**6)[:100]])
def test_ids_are_neither_classes_nor_a_number(ids):
    with pytest.raises(FeaturebankError, match="look like ids"):
        read(ids)


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (["12,5", "3", "-0,25", "1.200,5"], [12.5, 3, -0.25, 1200.5]),
        (["1,200.5", "1,250", "\N{MINUS SIGN}3", "1e-3"], [1200.5, 1250, -3, 0.001]),
        (["045Y", "006M", "052W", "30", "7 years"], [45, 0.5, 364 / 365.25, 30, 7]),
        (["12.5 mm", "13MM", "14"], [12.5, 13, 14]),
        (["55%", "60,5 %"], [55, 60.5]),
        (["1.669E+02", "1,669e-03", "1.67E+02"], [166.9, 0.001669, 167]),
        (["24w0d", "30W+3D", "12 weeks"], [24, 30 + 3 / 7, 12]),
    ],
)
def test_numbers_are_read_as_people_type_them(labels, values):
    assert read(labels, target="number")[1] == pytest.approx(values)


@given(st.lists(st.integers(-(10**6), 10**6), min_size=3, unique=True), st.sampled_from(".,"))
def test_any_hundredths_come_back(hundredths, mark):
    labels = [f"{value / 100:.2f}".replace(".", mark) for value in hundredths]
    assert read(labels, target="number")[1] == pytest.approx(np.array(hundredths) / 100)


@pytest.mark.parametrize("odd", ["unknown", ">89", "90+", "40-50", "4..5", "12 cm", "3/4", "inf"])
def test_a_cell_that_is_no_number_is_named(odd):
    with pytest.raises(FeaturebankError) as caught:
        read([f"{age} mm" for age in AGES] + [odd], "width")
    assert f"The width of 200.png is '{odd}'" in str(caught.value)


@pytest.mark.parametrize("odd", ["4O", "6 months", "12 cm"])
def test_one_cells_unit_is_not_taken_for_that_of_bare_numbers(odd):
    with pytest.raises(FeaturebankError, match=rf"200\.png is '{odd}'"):
        read([*AGES, odd])


def test_points_that_may_mark_thousands_are_refused():
    with pytest.raises(FeaturebankError, match="decimals or thousands"):
        read(["1.669", "728", "1.725", "2.101"], target="number")


@pytest.mark.parametrize("code", ["999", "-1", "-99"])
def test_a_code_for_a_missing_value_is_not_learnt(code):
    with pytest.raises(FeaturebankError, match=f"--recode '{code}='"):
        read([*AGES, code], "age")
    assert read([*AGES, code + ".0"], "age")[1][-1] == int(code)
    assert int(code) in read(int(code) + np.arange(30), target="number")[1]


def test_another_cohorts_unit_and_spelling_are_noticed(caplog):
    def cohort(labels, heading):
        count = np.arange(len(labels))
        return Given(np.array(labels, object), count.astype(str), count, count < 0, heading)

    size = read(AGES, "Size (mm)")[0]
    size.check(cohort(["12"], "diameter [MM]"))
    with pytest.raises(FeaturebankError, match=r"these labels are 'Size \(cm\)'"):
        size.check(cohort(["12"], "Size (cm)"))
    read(["A|B", "A", "B", "none"] * 9)[0].check(cohort(["A", "Left B|A"], ""))
    assert "Left B" in caplog.text


def test_the_heading_can_give_the_unit():
    assert read([*AGES, "6 months"], "Age (years)")[1][-2:].tolist() == [AGES[-1], 0.5]
    assert read([*AGES, "2 years"], "age_months")[1][-2:].tolist() == [AGES[-1], 24]
    assert read([*AGES, "12 mm"], "Width [mm]")[1][-1] == 12


def test_a_mark_that_could_be_for_thousands_is_refused():
    with pytest.raises(FeaturebankError, match="1,234 could be for decimals or thousands"):
        read(["1,234", "900", "2,500"], target="number")


@pytest.mark.parametrize(
    "order", [["1", "2", "10"], ["KL2", "KL3", "KL10"], ["-2", "-1", "0,5"], ["0", "1+", "2+"]]
)
def test_grades_are_ordered_by_their_numbers(order):
    assert list(read(order[::-1] * 5, target="grades")[0].classes) == order


def test_words_need_their_order():
    words = ["Mild", "none", "severe"] * 5
    assert read(words, order=("none", "mild", "moderate", "severe"))[1][:3].tolist() == [1, 0, 2]
    with pytest.raises(FeaturebankError, match="--order A,B,C"):
        read(words, target="grades")
    with pytest.raises(FeaturebankError, match="--order lacks severe"):
        read(words, order=("none", "mild", "sever"))


def test_both_styles_of_findings_mean_the_same():
    lists = read(["A|B", "a", "B | A?", "No Finding"] * 5)[1]
    columns = read(["A=1|B=yes", "A=TRUE|B=0", "A=-1|B=x", "A=no|B=0"] * 5)[1]
    assert lists[:4].tolist() == columns[:4].tolist() == [[1, 1], [1, 0], [-1, 1], [0, 0]]


def test_a_column_that_another_cohort_lacks_is_unknown_not_absent():
    target, _ = read(["A|B", "A", "B", "none"] * 5)
    assert target.encode(np.array(["A=1|C=1", ""])).tolist() == [[1, -1], [-1, -1]]


def test_findings_survive_being_written_down():
    target, y = read(["A=1|B=", "A=0|B=1", "A=0|B=0", "A=-1|B=0", "A=1|B=1"] * 5)
    assert (target.encode(target.decode(y)) == y).all()


def test_a_findings_odd_cell_is_named():
    with pytest.raises(FeaturebankError, match=r"The B of 1\.png is '2'"):
        read(["A=1|B=0", "A=0|B=2"] * 9)


def test_ticks_beside_blanks_get_the_way_out():
    with pytest.raises(FeaturebankError, match="--recode =0"):
        read(["A=x|B=", "A=|B=x"] * 9)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (AGES, {"metric": "auc"}, "--metric auc is for --target classes or grades or multilabel"),
        (AGES, {"positive": "30"}, "no --positive"),
        (AGES % 3, {"metric": "kappa"}, "--metric kappa is for --target grades"),
        (AGES % 3, {"target": "grades", "positive": "2"}, "--recode"),
        (AGES % 3, {"target": "number", "order": ("0", "1")}, "--order is for"),
        (AGES % 2, {"target": "multilabel"}, "Name several columns"),
    ],
)
def test_options_that_do_not_suit_the_question_are_refused(labels, options, message):
    with pytest.raises(FeaturebankError, match=message):
        read(labels, **options)
