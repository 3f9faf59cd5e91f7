"""Scratch PostgreSQL servers on loopback, for `make cluster`, the benchmarks and tests. Each syncs as a real one."""

import contextlib
import itertools
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psycopg

from quotad.bench import BenchError

WAIT_S = 120
PORTS = range(15_000, 30_000)  # Below those that the kernel hands out, so that one stays free over a restart.


def find_programs() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    return max((path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


class Postgres:
    """Its ledgers belong to `quotad`, a role with no special rights."""

    def __init__(self, home: Path, password: str) -> None:
        self.home, self.password, self.port = home, password, _free_port()
        self.data = home / "data"
        self.process: subprocess.Popen[bytes] | None = None
        self._names = itertools.count(1)

    def url(self, schema: str, *others: "Postgres", user: str = "quotad") -> str:
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (self, *others))
        return f"postgresql://{user}:{self.password}@{hosts}/postgres?options=-csearch_path%3D{schema}"

    def new_schema(self) -> str:
        """A place for a ledger. A database would do too, and take hundreds of files."""
        name = f"ledger{next(self._names)}"
        self.sql(f"CREATE SCHEMA {name} AUTHORIZATION quotad")
        return name

    def sql(self, statement: str, schema: str = "public") -> list[tuple[Any, ...]]:
        """As the superuser."""
        with psycopg.connect(self.url(schema, user="postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else []

    def configure(self, name: str, value: str) -> None:
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        _wait(lambda: self.sql(f"SHOW {name}") == [(value,)], f"{name} did not change")

    def start(self) -> None:
        settings = ["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-p", str(self.port)]
        with (self.home / "log").open("ab") as log:
            process = self.process = self._launch(["postgres", "-D", str(self.data), *settings], log)

        def is_up() -> bool:
            if process.poll() is not None:
                raise BenchError(f"PostgreSQL did not start:\n{(self.home / 'log').read_text()}")
            with contextlib.suppress(psycopg.OperationalError):
                return bool(self.sql("SELECT 1"))
            return False

        _wait(is_up, "PostgreSQL did not start")

    def stop(self, crash: bool = True) -> None:
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(WAIT_S)

    @contextlib.contextmanager
    def replica(self, synchronous: bool = True) -> Iterator["Postgres"]:
        with _empty_server(self.password) as replica:
            source = f"--dbname={self.url('public', user='postgres')}"
            replica.run("pg_basebackup", source, f"--pgdata={replica.data}", "-R", "--checkpoint=fast", "--no-sync")
            replica.start()
            if synchronous:
                self.configure("synchronous_standby_names", "*")
            streaming = [("streaming", "sync" if synchronous else "async")]
            _wait(lambda: self.sql("SELECT state, sync_state FROM pg_stat_replication") == streaming, "no replication")
            yield replica

    def promote(self) -> None:
        self.sql("SELECT pg_promote()")

    def run(self, *command: str) -> str:
        """One of PostgreSQL's programs."""
        process = self._launch(list(command), subprocess.PIPE)
        output = process.communicate()[0].decode(errors="replace")
        if process.returncode:
            raise BenchError(f"{command[0]} failed:\n{output}")
        return output

    def _launch(self, command: list[str], output: Any) -> "subprocess.Popen[bytes]":
        programs, user = find_programs(), _user()
        if programs is None:
            raise BenchError("PostgreSQL is not installed")
        return subprocess.Popen(
            [str(programs / command[0]), *command[1:]],
            cwd=self.home,
            env={"LC_ALL": "C"},
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,  # So that Ctrl-C stops the daemons first.
            user=user.pw_uid if user else None,
            group=user.pw_gid if user else None,
            extra_groups=[] if user else None,
        )


@contextlib.contextmanager
def scratch_postgres() -> Iterator[Postgres]:
    with _empty_server(secrets.token_hex(12)) as server:
        (server.home / "password").write_text(server.password)
        (server.home / "password").chmod(0o644)
        flags = "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"
        server.run("initdb", *flags, str(server.data))
        server.start()
        server.sql(f"CREATE ROLE quotad LOGIN PASSWORD '{server.password}'")
        yield server


@contextlib.contextmanager
def _empty_server(password: str) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory(prefix="quotad-postgres-") as home:
        if user := _user():
            os.chown(home, user.pw_uid, user.pw_gid)
        server = Postgres(Path(home), password)
        try:
            yield server
        finally:
            server.stop()


def _user() -> pwd.struct_passwd | None:
    """PostgreSQL refuses to run as root."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


def _free_port() -> int:
    for port in random.SystemRandom().sample(PORTS, 100):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise BenchError("there is no free port for PostgreSQL")


def _wait(condition: Callable[[], bool], complaint: str) -> None:
    deadline = time.monotonic() + WAIT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(complaint)
        time.sleep(0.05)
