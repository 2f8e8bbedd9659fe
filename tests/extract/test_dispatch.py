import os
import time

from featurebank.data.sample import Sample, Source
from featurebank.extract import dispatch
from featurebank.extract.decode import Exam


def test_a_file_that_crashes_or_hangs_its_decoder_costs_only_itself(tmp_path, monkeypatch):
    def decoder(exams):
        ids = [exam.samples[0].id for exam in exams]
        if "7" in ids:
            os.abort()
        if "21" in ids:
            time.sleep(600)
        return ids

    monkeypatch.setattr(dispatch, "PATIENCE_SECONDS", 5)
    exams = [
        Exam((Sample(str(n), {"": Source((tmp_path / f"{n}.png",))}),), (0,), {}) for n in range(80)
    ]
    outcomes = list(dispatch.in_processes(decoder, exams, jobs=2))
    assert [o for o in outcomes if isinstance(o, str)] == [
        str(n) for n in range(80) if n not in (7, 21)
    ]
    assert "crashed" in outcomes[7].reason and "hung" in outcomes[21].reason
