"""Price books and the fixed-point kernel. Knows nothing of accounts."""

from quotad.pricing.checks import check_document

__all__ = ["check_document"]
