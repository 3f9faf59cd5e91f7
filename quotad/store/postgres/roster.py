"""The authorities that are running. The table is unlogged, so writing it never waits for a disk or a replica."""

from typing import NamedTuple

from quotad.store.formats import FORMATS
from quotad.store.postgres.connection import Connection

SIGN_EVERY_S = 0.25
PRESENT_S = 3.0
REMEMBERED = "10 minutes"


class Member(NamedTuple):
    name: str
    version: str
    newest_format: int
    applied: int
    silent_s: float

    @property
    def is_present(self) -> bool:
        return self.silent_s < PRESENT_S


def sign_in(connection: Connection, name: str, version: str, applied: int) -> None:
    connection.run(
        """INSERT INTO quotad_authorities VALUES ($1, $2, $3, $4, now())
        ON CONFLICT (name) DO UPDATE SET version = $2, newest_format = $3, applied = $4, seen = now()""",
        name,
        version,
        FORMATS[-1],
        applied,
    )


def sign_out(connection: Connection, name: str) -> None:
    connection.run("DELETE FROM quotad_authorities WHERE name = $1", name)


def read_roster(connection: Connection) -> list[Member]:
    rows = connection.run(
        f"""SELECT name, version, newest_format, applied, extract(epoch FROM now() - seen)::float8
        FROM quotad_authorities WHERE seen > now() - interval '{REMEMBERED}' ORDER BY name"""
    )
    return [Member(*row) for row in rows]
