import pytest
from pydicom import uid

from featurebank.data.find import find_samples
from featurebank.data.labels import Choices
from featurebank.spec import Reading

KEY = "localisers or screen captures"
STUDY = {"PatientID": "007", "StudyInstanceUID": "1.9"}


def ct(kind, **values):
    return {"Modality": "CT", "SOPClassUID": uid.CTImageStorage, "ImageType": kind} | values


def mr(name):
    return {"Modality": "MR", "SOPClassUID": uid.MRImageStorage, "SeriesDescription": name}


@pytest.fixture
def find(tmp_path):
    (tmp_path / "scan").mkdir()
    (tmp_path / "more").mkdir()

    def find():
        found = find_samples(tmp_path, Choices(), Reading(), needs_labels=False)
        assert not found.skipped  # or --strict would stop
        return [sample.id for sample in found.samples], found.left_out.get(KEY, [])

    return find


@pytest.mark.parametrize(
    "values",
    [
        ct(r"ORIGINAL\PRIMARY\LOCALIZER"),
        ct(r"DERIVED\SECONDARY\SCREEN SAVE"),
        ct(r"DERIVED\SECONDARY\OTHER\CT_SOM5 PROT"),
        ct(r"DERIVED\SECONDARY\DOSE_INFO"),
        ct(r"DERIVED\SECONDARY", SeriesDescription="Dose Report"),
        ct(r"DERIVED\SECONDARY", SOPClassUID=uid.SecondaryCaptureImageStorage),
        ct(None, SeriesDescription="Topogram 0.6 T20f"),
        {"Modality": "OT"},
        {"Modality": "XA", "SeriesDescription": "Exam Protocol"},
        *map(mr, ["localizer", "AAHead_Scout_MPR_sag", "3-Plane Loc", "SURVEY", "Locator"]),
    ],
)
def test_an_aside_is_left_out_only_beside_a_scan(find, dicom, series, volume, picture, values):
    dicom("more/x.dcm", picture, **STUDY, **values)
    assert find() == (["more/x.dcm"], [])
    series(volume, "scan/", **STUDY)
    assert find() == (["scan"], ["more/x.dcm"])


@pytest.mark.parametrize(
    "values",
    [
        {"Modality": "DX", "SeriesDescription": "Scout abdomen"},
        {"Modality": "US", "ImageType": r"DERIVED\SECONDARY\SCREEN SAVE"},
        {"Modality": "NM"},
        {"Modality": "ES"},
        ct(r"ORIGINAL\PRIMARY\AXIAL", SeriesDescription="Chest with scout"),
        ct(r"DERIVED\SECONDARY\MPR", SeriesDescription="Low dose skeletal survey"),
        *map(mr, ["Look-Locker", "local T2"]),
        ct("LOCALIZER", StudyInstanceUID="1.8"),
        ct("LOCALIZER", PatientID="008"),
    ],
)
def test_real_images_and_other_studies_stay(find, dicom, series, volume, picture, values):
    dicom("more/x.dcm", picture, **STUDY | values)
    series(volume, "scan/", **STUDY)
    assert find() == (["more/x.dcm", "scan"], [])


def test_without_a_study_the_patient_decides(find, dicom, series, volume, picture):
    series(volume, "scan/")
    for patient in "007", "008":
        dicom(f"more/{patient}.dcm", picture, PatientID=patient, **ct("LOCALIZER"))
    assert find() == (["more/008.dcm", "scan"], ["more/007.dcm"])


def test_converted_pictures_that_name_nobody_stay(find, dicom, picture):
    dicom("scan/a.dcm", picture)
    dicom("scan/b.dcm", picture, **ct(None))
    assert find() == (["scan/a.dcm", "scan/b.dcm"], [])


def test_a_study_of_secondary_captures_stays(find, dicom, picture, volume):
    dicom("scan/a.dcm", picture, Modality="OT", **STUDY)
    dicom("scan/b.dcm", picture, Modality="CR", **STUDY)
    dicom("scan/c.dcm", volume, Modality="CT", **STUDY)
    assert find() == (["scan/a.dcm", "scan/b.dcm", "scan/c.dcm"], [])


def test_a_stack_of_localisers_is_named_and_keeps_its_number(find, series, volume):
    series(volume[:3], "scan/a", SeriesInstanceUID="1.2.4", **mr("localizer"))
    series(volume, "scan/b")
    assert find() == (["scan#series2"], ["scan/a0", "scan/a1", "scan/a2"])


@pytest.mark.parametrize(("slices", "is_scan"), [(6, False), (30, True)])
def test_a_long_series_is_no_localiser_by_its_name_alone(find, series, volume, slices, is_scan):
    series(volume, "scan/", **STUDY)
    named = mr("face localizer") | {"SeriesInstanceUID": "1.2.4"}
    series(volume.repeat(slices // 6, axis=0), "more/", **STUDY, **named)
    assert find()[0] == ["more"] * is_scan + ["scan"]
