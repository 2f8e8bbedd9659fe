"""One answer for each patient, beside those for their slides."""

import numpy as np
import pandas as pd

from featurebank.targets import Answers, Target


def patient_columns(target: Target, answers: Answers, patients: np.ndarray) -> pd.DataFrame:
    """A row per sample, with its patient's answer. One with no patient is answered alone."""
    keys = np.where(patients == "", [f"\0{row}" for row in range(len(patients))], patients)
    place = np.unique(keys, return_inverse=True)[1]
    table = pd.DataFrame(target.columns(target.by_patient(answers, place))).add_prefix("patient_")
    return table.iloc[place].reset_index(drop=True).assign(patient=patients)[["patient", *table]]
