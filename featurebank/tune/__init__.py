"""Nested search for the settings of a head."""
