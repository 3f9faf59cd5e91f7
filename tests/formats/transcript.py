"""gRPC calls and their answers as JSON, so that one release can record them and a later one repeat them."""

import time

import grpc
from google.protobuf import json_format, message_factory
from google.rpc import error_details_pb2, status_pb2

from quotad.v1 import admin_pb2, quota_pb2

QUOTA_METHODS = quota_pb2.DESCRIPTOR.services_by_name["QuotaService"].methods_by_name
ADMIN_METHODS = admin_pb2.DESCRIPTOR.services_by_name["AdminService"].methods_by_name
DECADES = "20000d"
WAIT_S = 60


def ask(daemon, method, request, token=None):
    """A stream's answer is a list, and a refusal's is its reason."""
    stub, methods = (daemon.quota, QUOTA_METHODS) if method in QUOTA_METHODS else (daemon.admin, ADMIN_METHODS)
    message = json_format.ParseDict(request, message_factory.GetMessageClass(methods[method].input_type)())
    metadata = [("authorization", f"Bearer {token}")] if token else None
    try:
        answer = getattr(stub, method)(message, metadata=metadata, timeout=WAIT_S)
        return list(map(_as_json, answer)) if methods[method].server_streaming else _as_json(answer)
    except grpc.RpcError as error:
        return {"refused": _reason_of(error)}


def as_recorded(answer, recorded):
    """The answer without the fields that were not recorded, such as those that a later release added."""
    if isinstance(answer, dict) and isinstance(recorded, dict) and recorded and "refused" not in answer:
        return {name: as_recorded(value, recorded[name]) for name, value in answer.items() if name in recorded}
    if isinstance(answer, list) and isinstance(recorded, list):
        return [*map(as_recorded, answer, recorded), *answer[len(recorded) :]]
    return answer


def await_history(daemon):
    deadline = time.monotonic() + WAIT_S
    while (answer := ask(daemon, "GetHistoryStatus", {})).get("status", {}).get("lag_records") != "0":
        assert time.monotonic() < deadline, answer
        time.sleep(0.02)


def _as_json(message):
    return json_format.MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


def _reason_of(error):
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    info = error_details_pb2.ErrorInfo()
    found = any(detail.Unpack(info) for detail in status_pb2.Status.FromString(details).details)
    return info.reason if found else error.code().name
