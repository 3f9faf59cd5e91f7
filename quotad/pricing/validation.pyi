"""Compiled for Cython callers only: see validation.pxd."""
