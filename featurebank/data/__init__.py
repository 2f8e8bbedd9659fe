"""From a folder and a spreadsheet to samples, with their labels, patients and splits."""

from featurebank.data.find import find_samples
from featurebank.data.labels import Choices
from featurebank.data.sample import Inventory
