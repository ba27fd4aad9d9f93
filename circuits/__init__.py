"""Networks as RC circuits: their equations, their netlists, and Hopfield's A/D converter."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
