"""What is shipped in deploy/envoy, `make envoy`, and the declared part of Envoy's protocol."""

import json
import subprocess
import sys

import pytest
import yaml
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from benchmarks.envoy_stack import CONFIGURATION, PROVIDER_KEYS, ROOT, find_envoy
from quotad.cli.envoy import envoy
from quotad.extproc.v1 import extproc_pb2
from tests.deploy.host import checked
from tests.envoy.site import need_envoy

DEPLOY = CONFIGURATION.parent
VALIDATE = "--mode", "validate", "--disable-hot-restart", "--log-level", "error"
OFFICIAL_PYTHON = ROOT / ".tools/envoy/bin/python"
PRINT_DESCRIPTORS = """
import sys
from envoy.config.core.v3 import base_pb2
from envoy.service.ext_proc.v3 import external_processor_pb2
from envoy.type.v3 import http_status_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet

files = FileDescriptorSet()
for module in (base_pb2, external_processor_pb2, http_status_pb2):
    module.DESCRIPTOR.CopyToProto(files.file.add())
sys.stdout.buffer.write(files.SerializeToString())
"""
SAME_ON_THE_WIRE = {
    FieldDescriptorProto.TYPE_ENUM: FieldDescriptorProto.TYPE_INT32,
    FieldDescriptorProto.TYPE_STRING: FieldDescriptorProto.TYPE_BYTES,
}


def test_the_declared_fields_are_envoys():
    if not OFFICIAL_PYTHON.exists():
        pytest.skip("Envoy's protos are not installed: `make envoy` installs them")
    files = FileDescriptorSet.FromString(subprocess.check_output([OFFICIAL_PYTHON, "-c", PRINT_DESCRIPTORS])).file
    official = {(kind.name, field.name): field for file in files for kind in file.message_type for field in kind.field}
    for name, kind in extproc_pb2.DESCRIPTOR.message_types_by_name.items():
        for field in kind.fields:
            theirs = official[name, field.name]
            assert field.number == theirs.number
            assert field.type in (theirs.type, SAME_ON_THE_WIRE.get(theirs.type))


def test_compose_gives_envoy_a_valid_configuration_and_publishes_only_on_loopback(tmp_path):
    need_envoy()
    config = json.loads(checked("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))
    services = config["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    envoy.make_context("envoy", services["adapter"]["command"][1:])
    script = services["envoy"]["entrypoint"][2].replace("$$", "$").replace("/etc/envoy", str(DEPLOY))
    edited = subprocess.check_output(["sh", "-c", script.replace("exec envoy --config-yaml", "printf %s")], text=True)
    [listener] = yaml.safe_load(edited)["static_resources"]["listeners"]
    assert listener["address"]["socket_address"] == {"address": "0.0.0.0", "port_value": 10000}
    subprocess.run([find_envoy(), *VALIDATE, "--config-yaml", edited], env=PROVIDER_KEYS, check=True)


def test_the_manifests_fit_the_kubernetes_schemas(tmp_path):
    manifests = list(yaml.safe_load_all((DEPLOY / "envoy-gateway.yaml").read_text()))
    standard = [each for each in manifests if "envoyproxy" not in each["apiVersion"]]
    envoy.make_context("envoy", standard[-1]["spec"]["template"]["spec"]["containers"][0]["args"][1:])
    (tmp_path / "standard.yaml").write_text(yaml.safe_dump_all(standard))
    checked("kubernetes-validate", "--strict", tmp_path / "standard.yaml")


def test_the_demo_bills_caps_and_refuses():
    need_envoy()
    command = [sys.executable, "-m", "scripts.envoy_demo"]
    shown = subprocess.check_output(command, cwd=ROOT, stdin=subprocess.DEVNULL, text=True)
    assert "200 words: 200, 200 words" in shown
    assert "One more: 429" in shown
    assert shown.count("acme/key-") >= 3
