"""Computing several feature sets, in one pass over the files for each way of reading them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from featurebank.extract.decode import Skipped
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.inference import Encoded
from featurebank.extract.pipeline import Job, compute_rows, report_notices
from featurebank.options import RuntimeOptions


def in_passes(
    jobs: Sequence[Job],
    encoders: Mapping[str, Encoder],
    options: RuntimeOptions,
    failed: dict[str, str],
) -> Iterator[Encoded]:
    """A sample comes once for each pass. One that fails is entered in `failed`, with its reason."""
    wanted = {name for _, _, names in jobs for name in names}
    passes: dict[object, dict[str, Encoder]] = defaultdict(dict)
    for name, encoder in encoders.items():
        if name in wanted:
            passes[encoder.spec.reading, encoder.spec.views][name] = encoder

    noticed = defaultdict(set)
    for together in passes.values():
        own_jobs = [
            (sample, seed, own)
            for sample, seed, names in jobs
            if (own := tuple(name for name in names if name in together))
        ]
        for outcome in compute_rows(own_jobs, together, options):
            if isinstance(outcome, Skipped):
                failed.setdefault(outcome.id, outcome.reason)
                continue
            for text in outcome.notices:
                noticed[text].add(outcome.id)
            yield outcome
    report_notices({text: len(ids) for text, ids in noticed.items()})
