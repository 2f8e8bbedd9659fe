"""Labels, patients and splits, from folders, file names, DICOM ids, tables and patterns."""

from featurebank.data.labels.choices import Choices, choices_of, to_remember
from featurebank.data.labels.read import read_labels
