"""Classifiers built on the order of genes, their model files, and patterns as features."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
