"""Labels, patients and splits, from folders, file names, DICOM ids, tables and patterns."""

from featurebank.data.labels.read import Labelled, read_labels
from featurebank.data.labels.selection import Selection, selection_of, to_remember

__all__ = ["Labelled", "Selection", "read_labels", "selection_of", "to_remember"]
