import pytest

from quotad.client.batches import batch_of
from quotad.v1.quota_pb2 import BatchRequest, Operation


# Each side of the sizes at which a length takes another byte.
@pytest.mark.parametrize("sizes", [range(300), range(16_370, 16_390)])
def test_a_batch_is_what_protobuf_would_write(sizes):
    operations = [Operation(**{verb: {"model": "m" * size}}) for size in sizes for verb in ("reserve", "charge")]
    verbs = [operation.WhichOneof("request") for operation in operations]
    requests = [getattr(operation, verb).SerializeToString() for operation, verb in zip(operations, verbs, strict=True)]
    assert batch_of(zip(verbs, requests, strict=True)) == BatchRequest(operations=operations).SerializeToString()
