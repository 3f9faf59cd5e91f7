"""Short ways to write requests."""

import time

from quotad.v1 import quota_pb2


def usage(input_tokens=0, output_tokens=0, **more):
    return {"input_tokens": input_tokens, "output_tokens": output_tokens, **more}


def reserve(account, input_tokens=100, output_tokens=0, model="unit", **more):
    return quota_pb2.ReserveRequest(account=account, model=model, estimate=usage(input_tokens, output_tokens), **more)


def commit(hold, input_tokens=100, output_tokens=0, **more):
    return quota_pb2.CommitRequest(reservation_id=hold.reservation_id, usage=usage(input_tokens, output_tokens), **more)


def release(hold):
    return quota_pb2.ReleaseRequest(reservation_id=hold.reservation_id)


def extend(hold, **more):
    return quota_pb2.ExtendRequest(reservation_id=hold.reservation_id, **more)


def charge(account, request_id, input_tokens=100, model="unit", **more):
    return quota_pb2.ChargeRequest(
        request_id=request_id, account=account, model=model, usage=usage(input_tokens), **more
    )


def standing(daemon, account):
    """Balance, held and available."""
    answer = daemon.balance(account)
    return answer.balance_quota, answer.held_quota, answer.available_quota


def eventually(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result
