"""From a folder and a spreadsheet to samples, with their labels, patients and splits."""

from featurebank.data.find import Inventory, find_samples
from featurebank.data.selection import Selection, relabel
from featurebank.data.table import Table, read_table

__all__ = ["Inventory", "Selection", "Table", "find_samples", "read_table", "relabel"]
