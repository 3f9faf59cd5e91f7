"""What this process has done since it started. The hot path adds to plain C integers, all on the loop's thread."""

from collections import Counter, namedtuple

from quotad.v1.errors_pb2 import ErrorReason

Counts = namedtuple("Counts", "operations refusals calls call_ns unbooked_commits")
BUCKET_ENDS_NS = [int(FIRST_BUCKET_NS) << bucket for bucket in range(LATENCY_BUCKETS - 1)]
# By the sum of their Mark values. Few receipts have any.
receipts_by_marks = Counter()

cdef dict VERB_NAMES = {RESERVE: "reserve", COMMIT: "commit", RELEASE: "release", EXTEND: "extend", CHARGE: "charge"}
cdef dict REASON_NAMES = {number: name.removeprefix("ERROR_REASON_") for name, number in ErrorReason.items() if number}
if max(REASON_NAMES) >= REASON_LIMIT:
    raise ImportError("an ErrorReason is too large to count")


def note_call(int64_t took_ns):
    count_call(&counters, took_ns)


def read_counts():
    return Counts(
        {name: counters.operations[<int>verb] for verb, name in VERB_NAMES.items()},
        {name: counters.refusals[<int>reason] for reason, name in REASON_NAMES.items()},
        counters.calls,
        counters.call_ns,
        counters.unbooked_commits,
    )
