import re
import shutil

import trustme

from quotad.client import Tls
from tests.deploy.host import CREDIT, DEPLOY, PROGRAMS, assignments, checked

UNIT = (DEPLOY / "systemd/quotad.service").read_text()
COMMAND = re.search("^ExecStart=(.*)$", UNIT, re.MULTILINE)[1].split()


def variables(role):
    return assignments(UNIT, "Environment=") | assignments((DEPLOY / f"systemd/{role}.env").read_text())


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    (tmp_path / "quotad.service").write_text(UNIT.replace("/opt/quotad/bin", str(PROGRAMS)))
    checked("systemd-analyze", "verify", tmp_path / "quotad.service")


def test_the_unit_runs_an_authority_and_a_sidecar(host):
    authority = host("authority", variables("authority"))
    authority.write_tls(trustme.CA())
    authority.start(COMMAND)
    authority.follow_manual("sudo -u quotad")
    ca, token = authority.path("/etc/quotad/ca.crt"), authority.root / "gateway.token"
    cost = authority.bill(token, Tls(ca))

    sidecar = host("sidecar", variables("sidecar"), authority)
    for file in (ca, authority.root / "node.token"):
        shutil.copy(file, sidecar.path("/etc/quotad"))
    sidecar.start(COMMAND)
    sidecar.bill(token)
    sidecar.stop()
    assert authority.balance(token, Tls(ca)) == CREDIT - 2 * cost < CREDIT
    authority.stop()
