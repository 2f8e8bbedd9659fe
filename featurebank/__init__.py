"""Classify medical images from cached features, with scores that hold on new patients.

The names are in __init__.pyi. They load on first use, so that importing featurebank costs nothing.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
