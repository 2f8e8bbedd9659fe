"""From a folder and a spreadsheet to samples, with their labels, patients and splits."""

from featurebank.data.find import Inventory, find_samples
from featurebank.data.labels import Selection
from featurebank.data.labels.table import read_table

__all__ = ["Inventory", "Selection", "find_samples", "read_table"]
