"""Features that were made elsewhere: from a table or an array to columns of numbers."""

from featurebank.data.imported.encoding import choose_names, encode
from featurebank.data.imported.reading import FeatureTable, Given, is_table, read_features
