"""Samples in, finished rows out. `extract`, `predict` and cluster workers all come through here."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path

from featurebank.compute.devices import cores
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, UsageError, log, some
from featurebank.extract.decode import Exam, Skipped, decode
from featurebank.extract.dispatch import in_processes, on_cluster
from featurebank.extract.encoders import Encoder, sent_whole
from featurebank.extract.inference import Encoded, infer
from featurebank.extract.slides import slide_rows
from featurebank.extract.worker import on_worker
from featurebank.options import RuntimeOptions
from featurebank.support.progress import progress_bar

Job = tuple[Sample, int, tuple[str, ...]]  # a sample, its seed, and the sets that it lacks


def compute_rows(
    jobs: Sequence[Job],
    encoders: Mapping[str, Encoder],
    options: RuntimeOptions,
    failed: dict[str, str],
) -> Iterator[Encoded]:
    """A sample comes once for each way of reading it. One that fails is entered in `failed`."""
    passes: dict[object, dict[str, Encoder]] = defaultdict(dict)
    for name, encoder in encoders.items():
        if any(name in names for _, _, names in jobs):
            spec = encoder.spec  # tiles are read at the size that a network takes
            passes[spec.reading, spec.views, spec.reading.is_tiled and spec.size][name] = encoder
    noticed = defaultdict(set)
    for together in passes.values():
        for outcome in _one_pass(list(_exams(jobs, together)), together, options):
            if isinstance(outcome, Encoded):
                for text in outcome.notices:
                    noticed[text].add(outcome.id)
                yield outcome
            else:
                check_strict(options, {outcome.id: outcome.reason})
                failed.setdefault(outcome.id, outcome.reason)
    for text, ids in noticed.items():
        log.warning("In %d samples: %s", len(ids), text)


def _one_pass(
    exams: Sequence[Exam], encoders: Mapping[str, Encoder], options: RuntimeOptions
) -> Iterator[Encoded | Skipped]:
    if options.cluster:
        sets = {name: encoder.feature_set for name, encoder in encoders.items()}
        if any(encoder.spec.is_from_module for encoder in encoders.values()):
            raise UsageError("A module stays in this process. Leave out --cluster.")
        weights = tuple(str(Path(file).resolve()) for file in options.weights)
        remote = replace(options, weights=weights, cluster=None)
        outcomes = on_cluster(partial(on_worker, sets, remote), exams, options.cluster)
    elif exams[0].spec.reading.is_tiled:
        outcomes = slide_rows(exams, encoders, options.jobs or cores())
    else:
        exams = [replace(exam, whole=True) for exam in exams] if sent_whole(encoders) else exams
        outcomes = infer(in_processes(decode, exams, options.jobs), encoders)
    first = next(outcomes)  # loading the network should not count towards the rate
    with progress_bar("Extracting", sum(len(exam.samples) for exam in exams), "samples") as bar:
        for outcome in chain([first], outcomes):
            bar.update()
            yield outcome


def check_strict(options: RuntimeOptions, skipped: Mapping[str, str]) -> None:
    if options.strict and skipped:
        id, reason = next(iter(skipped.items()))
        raise FeaturebankError(f"Cannot use {id}: {reason}. Without --strict it would be skipped.")


def nothing_usable(skipped: Mapping[str, str], outcome: str = "") -> FeaturebankError:
    first = "".join(f" {id}: {reason}." for id, reason in list(skipped.items())[:1])
    return FeaturebankError(f"No sample could be used{outcome}.{first}")


def report_skipped(skipped: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for id, reason in skipped.items():
        by_reason[reason].append(id)
    if skipped:
        lines = [f"  {some(ids, 3)}: {reason}" for reason, ids in by_reason.items()]
        more = ["  and others"] if len(lines) > 10 else []
        log.warning("Skipped (%d):\n%s", len(skipped), "\n".join(lines[:10] + more))


def _exams(jobs: Sequence[Job], encoders: Mapping[str, Encoder]) -> Iterator[Exam]:
    def exam_of(job: Job) -> tuple[str, tuple[str, ...]]:
        sample, _, names = job
        return sample.exam, tuple(name for name in names if name in encoders)

    ordered = sorted(jobs, key=lambda job: (exam_of(job), job[0].frame or 0))
    for (_, names), members in groupby(ordered, exam_of):
        samples, seeds, _ = zip(*members, strict=True)
        if names:
            yield Exam(samples, seeds, {name: encoders[name].spec for name in names})
