"""The image's command, as the Dockerfile, Compose and Kubernetes each start it."""

import json
import re
import shutil
import ssl
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

import pytest
import trustme

from quotad.client import Tls
from tests.deploy.host import CREDIT, DEPLOY, assignments, checked

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = assignments(DOCKERFILE, "ENV ")
ENTRYPOINT, CMD = (
    json.loads(re.search(f"^{word} (.*)$", DOCKERFILE, re.MULTILINE)[1]) for word in ("ENTRYPOINT", "CMD")
)
HTTP_PORT = int(IMAGE_VARIABLES["QUOTAD_HTTP"].split(":")[1])
MANIFESTS = sorted(DEPLOY.glob("kubernetes/*.yaml"))


def test_the_image_does_not_serve_plaintext_unasked(host):
    done = host("container", IMAGE_VARIABLES).run(ENTRYPOINT + CMD)
    assert done.returncode == 1
    assert "--allow-plaintext" in done.stderr


def test_compose_runs_an_authority_that_only_its_host_can_reach(host):
    config = json.loads(checked("docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"))
    service = config["services"]["quotad"]
    assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
    assert is_on_a_volume([volume["target"] for volume in service["volumes"]])

    container = host("container", IMAGE_VARIABLES | service["environment"])
    container.start(ENTRYPOINT + CMD)
    port = urlsplit(container.directory.http_url()).port
    health_check = [word.replace(f":{HTTP_PORT}", f":{port}") for word in service["healthcheck"]["test"][1:]]
    assert container.run(health_check).returncode == 0
    container.follow_manual("docker compose exec -T quotad")
    token = container.root / "gateway.token"
    assert CREDIT - container.bill(token) == container.balance(token) < CREDIT
    container.stop()
    assert container.run(health_check).returncode == 1


def test_the_manifests_fit_the_kubernetes_schemas():
    checked("kubernetes-validate", "--strict", *MANIFESTS)


def test_the_manifests_run_an_authority_and_a_sidecar(host):
    authority, container = host("authority", IMAGE_VARIABLES), container_in("authority.yaml", "containers")
    authority.write_tls(trustme.CA())
    ca, token = authority.path("/etc/quotad/ca.crt"), authority.root / "gateway.token"
    start_and_probe(authority, container, ca)
    authority.follow_manual("kubectl exec quotad-0 --")
    cost = authority.bill(token, Tls(ca))

    sidecar = host("sidecar", IMAGE_VARIABLES, authority)
    for file in (ca, authority.root / "node.token"):
        shutil.copy(file, sidecar.path("/etc/quotad"))
    start_and_probe(sidecar, container_in("sidecar.yaml", "initContainers"), ca)
    assert sidecar.directory.gateway_address().startswith("127.0.0.1:")
    sidecar.bill(token)
    sidecar.stop()
    assert authority.balance(token, Tls(ca)) == CREDIT - 2 * cost < CREDIT
    authority.stop()


def is_on_a_volume(mounts):
    return any(IMAGE_VARIABLES["QUOTAD_DATA"].startswith(f"{mount}/") for mount in mounts)


def container_in(manifest, kind):
    yaml = pytest.importorskip("yaml", reason="PyYAML is not installed: make providers")
    *_, workload = yaml.safe_load_all((DEPLOY / "kubernetes" / manifest).read_text())
    [container] = workload["spec"]["template"]["spec"][kind]
    claims = {claim["metadata"]["name"] for claim in workload["spec"]["volumeClaimTemplates"]}
    assert is_on_a_volume([mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] in claims])
    return container


def start_and_probe(pod, container, ca):
    pod.start(ENTRYPOINT + container["args"])
    url = urlsplit(pod.directory.http_url())
    assert url.hostname == "0.0.0.0"  # The kubelet calls the pod's own address.
    for name in ("startupProbe", "readinessProbe", "livenessProbe"):
        probe = container[name]["httpGet"]
        assert {"name": probe["port"], "containerPort": HTTP_PORT} in container["ports"]
        if probe.get("scheme") == "HTTPS":
            connection = HTTPSConnection("127.0.0.1", url.port, context=ssl.create_default_context(cafile=ca))
        else:
            connection = HTTPConnection("127.0.0.1", url.port)
        connection.request("GET", probe["path"])
        with connection.getresponse() as response:
            assert response.status == 200
        connection.close()
