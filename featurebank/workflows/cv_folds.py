"""`cv_folds`: a sweep's folds, for the user's own scikit-learn code."""

from featurebank.bank.reader import Bank
from featurebank.cohort.cohort import load_cohort
from featurebank.cohort.folds import TrainAndHeldOut
from featurebank.cohort.splits import splits_for
from featurebank.errors import log
from featurebank.options import LabelOptions
from featurebank.options.calls import FoldsCall, takes
from featurebank.score.imported_columns import with_imported_columns
from featurebank.score.summarise import cohort_notes
from featurebank.score.threats import cohort_threats
from featurebank.workflows.common.comparison import with_known_split
from featurebank.workflows.common.relabel import relabelled


@takes(FoldsCall)
def cv_folds(call: FoldsCall) -> list[TrainAndHeldOut]:
    """The training and held-out rows of the folds that `sweep` uses, for scikit-learn's `cv`.

    Patients and duplicates stay together. Test rows and unlabelled ones are in no fold. Logs a
    sweep's warnings about the data.
    """
    bank = Bank(call.bank)
    bank.index = relabelled(bank.index, call.only(LabelOptions))
    bank.index = with_imported_columns(bank, call.columns)
    cohort = load_cohort(
        bank, call.features or tuple(bank.sets), with_known_split(call, bank.index)
    )
    splits = splits_for(cohort, call)
    for note in cohort_notes(cohort):
        log.info("%s", note)
    for threat in cohort_threats(cohort, cohort.train):
        log.warning("%s", threat)
    return [(split.train, split.held_out) for split in splits]
