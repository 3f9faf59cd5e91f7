"""Compiled for Cython callers only: see kernel.pxd."""
