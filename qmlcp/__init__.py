"""Certify quantum devices from randomized measurements.

The public names are listed in ``__init__.pyi`` and load on first use.
"""

import importlib

import lazy_loader

# Python binds a subpackage to its parent at first import, which would hide the function `certify`.
importlib.import_module(".certify", __name__)
del globals()["certify"]

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.1.0"
