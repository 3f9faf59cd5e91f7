"""Starting and stopping the daemon."""

import os
import signal
import stat

import pytest

from tests.support.calls import reserve, standing
from tests.support.daemon import run_cli, running


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_and_holds_survive(price_file, tmp_path, stop_signal):
    with running("--prices", price_file, data=tmp_path) as daemon:
        daemon.quota.Reserve(reserve(daemon.create("a", 1000)))
        daemon.process.send_signal(stop_signal)
        assert daemon.process.wait(30) == 0
        assert "Traceback" not in daemon.log.read_text()
    assert not (tmp_path / "admin.sock").exists()
    with running(data=tmp_path) as again:
        assert again.token == daemon.token
        again.quota.Reserve(reserve("a"))
        assert standing(again, "a") == (1000, 200, 800)


def test_the_token_and_the_admin_socket_are_the_owners_alone(daemon):
    for name in ("gateway.token", "admin.sock"):
        assert stat.S_IMODE((daemon.data / name).stat().st_mode) == 0o600
    assert daemon.token not in daemon.log.read_text()
    assert f"with the {daemon.listener} listener" in daemon.log.read_text()


def test_a_data_directory_too_deep_for_a_socket_path_still_works(tmp_path):
    with running(data=tmp_path / ("deep 100% " * 12)) as daemon:
        daemon.cli("account", "create", "a")
        assert standing(daemon, "a") == (0, 0, 0)


def test_a_busy_port_is_named(daemon, tmp_path):
    assert daemon.address in run_cli("serve", "--data", tmp_path, "--listen", daemon.address, status=1).stderr


def test_a_bad_price_file_names_the_model_and_key_and_creates_nothing(tmp_path):
    (tmp_path / "prices.json").write_text('{"ModelRatio": {"m": -1}}')
    environment = {**os.environ, "QUOTAD_PRICES": "prices.json", "QUOTAD_LISTEN": "127.0.0.1:0"}
    error = run_cli("serve", status=1, cwd=tmp_path, env=environment).stderr
    assert all(part in error for part in ("prices.json", "ModelRatio", "m", "negative"))
    assert [path.name for path in tmp_path.iterdir()] == ["prices.json"]
