"""kill -9 and power cuts, under load and at each step of starting and of a snapshot."""

import itertools
import os
from contextlib import suppress
from errno import EIO
from pathlib import Path

import pytest

from quotad.daemon.settings import StartError
from tests.faults.disk import KILL, RENAME, SYNC, WRITE
from tests.faults.traffic import Traffic, wait_for
from tests.support.daemon import running

ROUNDS = int(os.environ.get("KILL_ROUNDS", "4"))
EVERY_STEP = "KILL_ROUNDS" in os.environ
SNAPSHOTS = ("--snapshot-every", 300)


def crash_rounds(data, rounds, *serve_args, after_kill=lambda round: None):
    traffic = None
    for round in range(rounds + 1):
        with running(*SNAPSHOTS, *serve_args, data=data) as daemon:
            traffic = traffic or Traffic(daemon)
            traffic.check(daemon)
            if round == rounds:
                return
            with traffic.flowing(daemon):
                traffic.wait_for_answers(traffic.random.randint(200, 3000))
                daemon.kill()
        after_kill(round)


def wait_for_orphans(data):
    """A snapshot's child outlives a killed daemon, as it would not outlive the power."""

    def serves_it(command_line):
        with suppress(OSError):
            return os.fsencode(data) in command_line.read_bytes().split(b"\0")

    wait_for(lambda: not any(serves_it(process / "cmdline") for process in Path("/proc").iterdir()))


@pytest.mark.parametrize("listener", ["native", "grpcio"])
def test_kill_under_load_loses_no_answer_and_charges_nothing_twice(tmp_path, listener):
    crash_rounds(tmp_path / "data", ROUNDS // 2, "--listener", listener)


def cut_power_under_load(disk, rounds):
    def cut(round):
        wait_for_orphans(disk.data)
        disk.cut_power(keep_names=round % 2)

    disk.power_on()
    crash_rounds(disk.data, rounds, after_kill=cut)


def test_power_cut_under_load_loses_no_answer(disk):
    cut_power_under_load(disk, max(2, ROUNDS // 5))


def test_the_power_cut_is_seen_to_lose_answers_when_syncs_do_nothing(disk):
    with running(data=disk.data) as daemon:
        traffic = Traffic(daemon)
    disk.power_on()
    with running(data=disk.data) as daemon:
        disk.control.ignore_syncs = True
        with traffic.flowing(daemon):
            traffic.wait_for_answers(200)
            daemon.kill()
    wait_for_orphans(disk.data)
    disk.cut_power()
    with running(data=disk.data) as daemon, pytest.raises(AssertionError, match="an answered operation was lost"):
        traffic.check(daemon)


def test_a_block_whose_sync_failed_is_on_disk_before_anything_is_answered_from_it(disk):
    disk.power_on()
    with running(data=disk.data) as daemon:
        traffic = Traffic(daemon)
        with traffic.flowing(daemon):
            traffic.wait_for_answers(100)
            disk.arm(SYNC, ".segment", EIO)
            daemon.process.wait(60)
    with running(data=disk.data) as daemon:
        traffic.check(daemon)
        daemon.kill()
    wait_for_orphans(disk.data)
    disk.cut_power()
    with running(data=disk.data) as daemon:
        traffic.check(daemon)


@pytest.mark.parametrize("calls", [WRITE, SYNC, RENAME] if EVERY_STEP else [RENAME])
def test_power_cut_during_a_snapshot(disk, calls):
    disk.power_on()
    with running(*SNAPSHOTS, data=disk.data) as daemon:
        traffic = Traffic(daemon)
        with traffic.flowing(daemon):
            wait_for((disk.data / "snapshot").exists)
            disk.arm(calls, "snapshot*", KILL)
            wait_for(lambda: disk.control.countdown <= 0)
            daemon.kill()
    wait_for_orphans(disk.data)
    disk.cut_power(keep_names=True)
    with running(data=disk.data) as daemon:
        traffic.check(daemon)
        assert not list(disk.data.glob("snapshot.*"))


def die_while_starting(disk):
    """Each start gets further than the one before, until one is not cut short."""
    for step in itertools.count(1, 1 if EVERY_STEP else 5):
        disk.arm(SYNC | RENAME, "", KILL, nth=step)
        try:
            with running(data=disk.data) as daemon:
                disk.disarm()
                daemon.kill()
            return step
        except StartError:
            assert disk.disarm(), "it was refused, and not killed"
        wait_for_orphans(disk.data)
        if step % 3:
            disk.cut_power(keep_names=step % 2)


def test_kills_during_the_first_start_and_during_recovery(disk):
    disk.power_on()
    assert die_while_starting(disk) > 1
    with running(data=disk.data) as daemon:
        traffic = Traffic(daemon)
        with traffic.flowing(daemon):
            traffic.wait_for_answers(300)
            daemon.kill()
    assert die_while_starting(disk) > 1
    with running(data=disk.data) as daemon:
        traffic.check(daemon)
