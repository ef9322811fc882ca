"""Readers for expression matrices, sample tables, gene sets, events and sequences."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
