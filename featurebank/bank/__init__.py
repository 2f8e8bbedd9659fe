"""The HDF5 format: the only door between the two stages."""
