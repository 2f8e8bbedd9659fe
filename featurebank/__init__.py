"""Classify medical images from cached features."""
