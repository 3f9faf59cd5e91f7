"""Health and reflection, on both listeners."""

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse, HealthListRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from tests.wire.harness import TOKEN, WAIT_S, reason_of

SERVICE = "quotad.v1.QuotaService"


def reflect(channel, version, requests, metadata=TOKEN):
    method = channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        ServerReflectionRequest.SerializeToString,
        ServerReflectionResponse.FromString,
    )
    return list(method(iter(requests), metadata=metadata, timeout=WAIT_S))


@pytest.mark.parametrize("service", ["", SERVICE])
def test_health_needs_no_token(channel, service):
    assert HealthStub(channel).Check(HealthCheckRequest(service=service)).status == HealthCheckResponse.SERVING


def test_health_of_an_unknown_service_is_not_found(channel):
    with pytest.raises(grpc.RpcError) as raised:
        HealthStub(channel).Check(HealthCheckRequest(service="other"))
    assert raised.value.code() == StatusCode.NOT_FOUND


def test_a_malformed_health_request_is_invalid(channel):
    with pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary("/grpc.health.v1.Health/Check")(b"\xff")
    assert raised.value.code() == StatusCode.INVALID_ARGUMENT


def test_health_lists_the_services(channel):
    statuses = HealthStub(channel).List(HealthListRequest()).statuses
    assert {name: each.status for name, each in statuses.items()} == dict.fromkeys(["", SERVICE], 1)


def test_a_watcher_sees_the_daemon_stop(served, channel):
    watch = HealthStub(channel).Watch(HealthCheckRequest(), timeout=WAIT_S)
    assert next(watch).status == HealthCheckResponse.SERVING
    served.close()
    assert next(watch).status == HealthCheckResponse.NOT_SERVING
    with pytest.raises(grpc.RpcError) as raised:
        next(watch)
    assert (raised.value.code(), raised.value.details()) == (StatusCode.UNAVAILABLE, "the daemon is stopping")


def test_a_watcher_may_leave(channel):
    for _ in range(3):
        watch = HealthStub(channel).Watch(HealthCheckRequest(service="other"))
        assert next(watch).status == HealthCheckResponse.SERVICE_UNKNOWN
        watch.cancel()


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_answers_each_request_of_a_stream(channel, version):
    symbols = [SERVICE, "google.rpc.ErrorInfo", "no.Such"]
    requests = [ServerReflectionRequest(file_containing_symbol=symbol) for symbol in symbols]
    listing, quota, details, missing = reflect(channel, version, [ServerReflectionRequest(list_services=""), *requests])
    assert SERVICE in [service.name for service in listing.list_services_response.service]
    files = [
        FileDescriptorProto.FromString(each.file_descriptor_response.file_descriptor_proto[0])
        for each in (quota, details)
    ]
    assert [file.name for file in files] == ["quotad/v1/quota.proto", "google/rpc/error_details.proto"]
    assert missing.error_response.error_code == 5


def test_reflection_finds_a_method_by_its_symbol(channel):
    requests = [ServerReflectionRequest(file_containing_symbol=f"{SERVICE}.{name}") for name in ("Reserve", "Nope")]
    found, missing = reflect(channel, "v1alpha", requests)
    file = FileDescriptorProto.FromString(found.file_descriptor_response.file_descriptor_proto[0])
    assert (file.name, missing.error_response.error_code) == ("quotad/v1/quota.proto", 5)


def test_an_empty_reflection_stream_succeeds(channel):
    assert reflect(channel, "v1", []) == []


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_needs_a_token(channel, version):
    with pytest.raises(grpc.RpcError) as raised:
        reflect(channel, version, [ServerReflectionRequest(list_services="")], metadata=())
    assert reason_of(raised.value) == "INVALID_TOKEN"
