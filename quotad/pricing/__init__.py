"""Price books and the fixed-point kernel. Knows nothing of accounts."""

from quotad.pricing.api import PriceBook
from quotad.pricing.checks import check_document
from quotad.v1.provider_usage_pb2 import ProviderUsage
from quotad.v1.usage_pb2 import Usage

__all__ = ["PriceBook", "ProviderUsage", "Usage", "check_document"]
