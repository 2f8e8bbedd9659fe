"""Enhanced multi-frame files, built from volumes that are known."""

import itertools

import numpy as np
import pydicom
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import Dataset, uid

from featurebank.data.find import find_samples
from featurebank.data.labels import Choices, read_labels
from featurebank.data.labels.table import read_table
from featurebank.data.pixels import read_frames
from featurebank.data.pixels.dicom.opening import open_dicom
from featurebank.data.pixels.dicom.series import find_series
from featurebank.data.sample import Sample
from featurebank.errors import UnreadableError
from featurebank.spec import Reading

AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return [dataset]


def typed(group, *kinds):
    return lambda n: {group: item(FrameType=kinds[n].split())}


def content(**values):
    return {"FrameContentSequence": item(**values)}


REPEATS = {
    "echo": lambda n: {"MREchoSequence": item(EffectiveEchoTime=4.0 + 4 * n)},
    "time": lambda n: content(TemporalPositionIndex=n + 9),
    "clock": lambda n: content(FrameAcquisitionDateTime=f"2020010112000{n}"),
    "dimension": lambda n: content(DimensionIndexValues=[1, n + 9]),
    "stack": lambda n: content(StackID=str(n + 9)),
    "b-value": lambda n: {"MRDiffusionSequence": item(DiffusionBValue=500.0 * n)},
    "direction": lambda n: {
        "MRDiffusionSequence": item(
            DiffusionGradientDirectionSequence=item(DiffusionGradientOrientation=[n / 2, 0, 1])
        )
    },
    "heartbeat": lambda n: {
        "CardiacSynchronizationSequence": item(NominalCardiacTriggerDelayTime=40.0 * n)
    },
    "converted": lambda n: {"UnassignedPerFrameConvertedAttributesSequence": item(EchoTime=n + 9)},
    "mr": typed("MRImageFrameTypeSequence", "ORIGINAL X M", "ORIGINAL X I", "DERIVED X ADC"),
    "ct": typed("CTImageFrameTypeSequence", "ORIGINAL X VOLUME", "DERIVED X A", "DERIVED X B"),
}


def frames_of(volume, orientation=AXIAL, start=0, **groups):
    normal = np.cross(orientation[:3], orientation[3:])
    groups["PlaneOrientationSequence"] = item(ImageOrientationPatient=orientation)
    places = [item(ImagePositionPatient=(normal * (start + 3 * z)).tolist()) for z in range(6)]
    return [
        (pixels, item(PlanePositionSequence=place, **groups)[0])
        for pixels, place in zip(volume, places, strict=False)
    ]


@pytest.fixture
def enhanced(dicom):
    def write(name, frames, **values):
        pixels, groups = zip(*frames, strict=True)
        header = {"Modality": "MR", "SOPClassUID": uid.EnhancedMRImageStorage} | values
        pixels = np.stack(pixels) if len(pixels) > 1 else pixels[0]
        return dicom(name, pixels, PerFrameFunctionalGroupsSequence=list(groups), **header)

    return write


def opened(*files):
    return [open_dicom(series.files, series.part) for series in find_series(files)[0]]


def test_a_real_field_map_is_magnitude_and_then_hertz(shared):
    path = shared / "scanners/philips-field-map.dcm"
    stored = pydicom.dcmread(path).pixel_array
    samples = find_samples(path, Choices(), Reading()).samples
    assert [sample.id for sample in samples] == [f"{path.name}#series{n}" for n in (1, 2)]
    magnitude, field = opened(path)
    assert np.allclose(magnitude.load(), stored[:32] * 1.27985348, atol=0.01)
    assert np.allclose(field.load(), stored[32:] * 0.24420024 - 500, atol=0.01)
    for stack in magnitude, field:
        assert stack.misread and np.allclose(stack.directions, np.eye(3)[::-1], atol=0.001)
    with pytest.raises(UnreadableError, match="holds 2 volumes"):
        open_dicom([path])


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(list(REPEATS)), st.integers(2, 3), st.integers(2, 4), st.randoms())
def test_any_shuffle_comes_back_as_the_volumes(enhanced, volume, repeat, count, depth, random):
    volumes = [volume[:depth] + 2000 * n for n in range(count)]
    frames = [f for n, one in enumerate(volumes) for f in frames_of(one, **REPEATS[repeat](n))]
    random.shuffle(frames)
    syntax = random.choice([uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    stacks = opened(enhanced(f"{random.random()}.dcm", frames, syntax=syntax))
    assert np.array_equal([stack.load() for stack in stacks], volumes)


@pytest.mark.parametrize("repeat", REPEATS)
def test_repeats_are_ordered_by_meaning_not_by_storage(enhanced, volume, repeat):
    frames = [frame for n in (2, 0, 1) for frame in frames_of(volume + n, **REPEATS[repeat](n))]
    loaded = [stack.load() for stack in opened(enhanced("a", frames))]
    assert np.array_equal(loaded, [volume, volume + 1, volume + 2])


def test_echoes_within_time_points(enhanced, volume):
    pairs = list(itertools.product(range(2), range(3)))
    groups = {(e, t): REPEATS["echo"](e) | REPEATS["time"](t) for e, t in pairs}
    frames = [f for e, t in pairs[::-1] for f in frames_of(volume + 10 * e + t, **groups[e, t])]
    loaded = [stack.load() for stack in opened(enhanced("a", frames))]
    assert np.array_equal(loaded, [volume + 10 * e + t for e, t in pairs])


def test_each_orientation_is_a_volume(enhanced, volume):
    axial, coronal = opened(enhanced("a", frames_of(volume + 1, CORONAL) + frames_of(volume[:4])))
    assert np.array_equal(axial.load(), volume[:4]) and np.array_equal(coronal.load(), volume + 1)
    assert [axial.directions[0].tolist(), coronal.directions[0].tolist()] == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(("start", "counts"), [(18, [12]), (50, [6, 6]), (1, [6, 6])])
def test_stacks_are_one_volume_only_if_they_continue_each_other(enhanced, volume, start, counts):
    frames = frames_of(volume, **content(StackID="1"))
    frames += frames_of(volume, start=start, **content(StackID="2"))
    assert [stack.count for stack in opened(enhanced("a", frames))] == counts


def test_a_cine_or_a_turning_view_stays_one_clip(enhanced, volume):
    cine = [frames_of([one], **REPEATS["time"](-n))[0] for n, one in enumerate(volume)]
    turns = [[round(np.cos(n), 5), round(np.sin(n), 5), 0, 0, 0, -1] for n in range(6)]
    turning = [frames_of([one], turn)[0] for one, turn in zip(volume, turns, strict=True)]
    for frames in cine, turning:
        [stack] = opened(enhanced("a", frames))
        assert np.array_equal(stack.load(), volume) and not stack.misread


def test_an_unfinished_repeat_is_refused(enhanced, volume):
    path = enhanced("a", frames_of(volume) + frames_of(volume[:2], **REPEATS["time"](1)))
    with pytest.raises(UnreadableError, match="export each acquisition"):
        opened(path)


def test_an_absurd_count_of_frames_is_refused(enhanced, volume):
    with pytest.raises(UnreadableError, match="over the limit"):
        opened(enhanced("a", frames_of(volume), NumberOfFrames=2_000_000_000))


def test_files_of_one_frame_each_are_joined(enhanced, volume):
    frames = [frame for n in (1, 0) for frame in frames_of(volume + n, **REPEATS["echo"](n))]
    files = [enhanced(str(99 - n), [one], SeriesInstanceUID="1.2") for n, one in enumerate(frames)]
    stacks = opened(*files)
    assert np.array_equal([stack.load() for stack in stacks], [volume, volume + 1])
    assert all(stack.misread for stack in stacks)


@pytest.mark.parametrize("per_frame", [False, True])
@pytest.mark.parametrize("ungrouped", [False, True])
@pytest.mark.parametrize("ending", [".dcm", ""])
def test_a_files_volumes_share_its_label_and_group(
    enhanced, volume, tmp_path, per_frame, ungrouped, ending
):
    labels = {f"ant{ending}": "ill", f"bee{ending}": "well", f"cat{ending}": "ill"}
    for name in labels:
        enhanced(name, frames_of(volume) + frames_of(volume, **REPEATS["time"](1)))
    rows = "".join(f"{name},{label}\n" for name, label in labels.items())
    (tmp_path / "labels.csv").write_text(f"file,label\n{rows}")
    selection = Choices(table=read_table([tmp_path / "labels.csv"]), ungrouped=ungrouped)
    samples = find_samples(tmp_path, selection, Reading(per_frame=per_frame)).samples
    assert len({sample.id for sample in samples}) == 6 * (6 if per_frame else 1)
    # A bank reads its labels again from the ids alone.
    again = read_labels([Sample(s.id, {}, s.frame) for s in samples], selection).samples
    for read in samples, again:
        found = {(s.id.partition("#")[0], s.label, s.group) for s in read}
        assert {(name, label) for name, label, _ in found} == set(labels.items())
        assert len(found) == len({group for *_, group in found} - {""}) == 3


def test_a_table_may_name_the_volumes(enhanced, volume, tmp_path):
    enhanced("a.dcm", frames_of(volume) + frames_of(volume, **REPEATS["time"](1)))
    (tmp_path / "t.csv").write_text("file,label\na.dcm#series1,early\na.dcm#series2,late\n")
    selection = Choices(table=read_table([tmp_path / "t.csv"]))
    samples = find_samples(tmp_path, selection, Reading()).samples
    assert [(s.label, s.group) for s in samples] == [("early", "a.dcm"), ("late", "a.dcm")]


def test_a_files_mask_outlines_each_of_its_volumes(enhanced, nifti, volume, tmp_path):
    enhanced("a.dcm", frames_of(volume) + frames_of(volume, **REPEATS["time"](1)))
    nifti("a_mask.nii", mask := (volume % 3 == 0).astype(np.uint8), "RAI")
    reading = Reading(masks=True)
    samples = find_samples(tmp_path, Choices(), reading).samples
    regions = [[frame.mask for frame in read_frames(s.views[""], reading)] for s in samples]
    assert np.array_equal(regions, [mask, mask])
