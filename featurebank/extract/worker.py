"""Extraction on a cluster's worker. Each of its threads decodes, and they share the networks."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from featurebank.bank.layout import FeatureSet
from featurebank.extract.decode import Decoded, Exam, Skipped, decode
from featurebank.extract.dispatch import beside_worker
from featurebank.extract.encoders import Encoder, encoder_for, sent_whole
from featurebank.extract.inference import Encoded, infer
from featurebank.extract.slides import slide_rows
from featurebank.options import RuntimeOptions


@dataclass(eq=False)
class _Task:
    keys: Mapping[str, str]  # of its encoders, by set
    decoded: list[Decoded]
    done: list[Encoded | Skipped] | None = None


_running = threading.Lock()  # a runtime uses all of the worker's threads by itself
_loading = threading.Lock()
_loaded: dict[str, Encoder] = {}
_waiting: list[_Task] = []


def on_worker(
    sets: Mapping[str, FeatureSet], options: RuntimeOptions, exams: Sequence[Exam]
) -> list[Encoded | Skipped]:
    from distributed import get_worker

    options = replace(options, jobs=(jobs := options.jobs or get_worker().state.nthreads))
    keys = {name: repr((held.spec, held.parts, options)) for name, held in sets.items()}
    with _loading:
        for stale in _loaded.keys() - keys.values():
            del _loaded[stale]
        for name, held in sets.items():
            assert held.spec
            _loaded.setdefault(keys[name], encoder_for(held.spec, options, held))
        encoders = {name: _loaded[key] for name, key in keys.items()}
        exams = [replace(exam, whole=sent_whole(encoders)) for exam in exams]
    if exams[0].spec.reading.is_tiled:
        with _running:
            return list(slide_rows(exams, encoders, jobs))

    outcomes = beside_worker(decode, exams)
    _waiting.append(task := _Task(keys, [each for each in outcomes if isinstance(each, Decoded)]))
    with _running:
        if task.done is None:  # it takes along all that has been decoded meanwhile
            _run(
                [each for each in _waiting if each.keys == keys and each is not task] + [task],
                encoders,
            )
    return [each for each in outcomes if isinstance(each, Skipped)] + (task.done or [])


def _run(tasks: list[_Task], encoders: Mapping[str, Encoder]) -> None:
    for task in filter(_waiting.__contains__, tasks):
        _waiting.remove(task)
    rows = infer((sample for task in tasks for sample in task.decoded), encoders)
    for task in tasks:
        task.done = [next(rows) for _ in task.decoded]
