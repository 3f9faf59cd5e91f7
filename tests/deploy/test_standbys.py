"""Each file that runs a standby, on a scratch database in place of the one that it names."""

import json

import pytest
import trustme

from tests.deploy.host import DEPLOY, checked
from tests.deploy.test_containers import CMD, ENTRYPOINT, IMAGE_VARIABLES
from tests.deploy.test_systemd import COMMAND, variables
from tests.support.calls import eventually


def systemd(monkeypatch):
    return variables("postgres"), COMMAND


def compose(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "chosen")
    file = DEPLOY / "compose.postgres.yaml"
    services = json.loads(checked("docker-compose", "--file", file, "config", "--format", "json"))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    given = services["second"]["environment"]
    assert given.pop("PGPASSWORD") == services["postgres"]["environment"]["POSTGRES_PASSWORD"] == "chosen"
    return IMAGE_VARIABLES | given, ENTRYPOINT + CMD


def kubernetes(monkeypatch):
    yaml = pytest.importorskip("yaml", reason="PyYAML is not installed: make providers")
    _, workload, _ = yaml.safe_load_all((DEPLOY / "kubernetes/standby.yaml").read_text())
    [container] = workload["spec"]["template"]["spec"]["containers"]
    assert {value["httpGet"]["path"] for name, value in container.items() if name.endswith("Probe")} == {"/healthz"}
    return IMAGE_VARIABLES | {each["name"]: "secret" for each in container["env"]}, ENTRYPOINT + container["args"]


@pytest.mark.parametrize("platform", [systemd, compose, kubernetes])
def test_the_standby_takes_over_when_the_active_one_is_stopped(host, postgres, monkeypatch, platform):
    given, command = platform(monkeypatch)
    assert "QUOTAD_STORE" in given
    given |= {"QUOTAD_STORE": postgres.url(postgres.new_schema()), "QUOTAD_TAKEOVER_AFTER": "10m"}
    first, second = hosts = [host(name, given | {"QUOTAD_HISTORY": "off"}) for name in ("first", "second")]
    for each, awaited in zip(hosts, ("serving on", "standing by on"), strict=True):
        each.write_tls(trustme.CA())
        each.start(command, awaited)
    first.stop()
    eventually(lambda: "serving on" in (second.root / "log").read_text(), 120)
    second.stop()
