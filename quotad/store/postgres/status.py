"""What `quotad store status` shows."""

from typing import Literal, NamedTuple

from quotad.store.postgres.connection import Connection
from quotad.store.postgres.journal import PostgresJournal
from quotad.store.postgres.leadership import read_leader
from quotad.store.postgres.roster import read_roster
from quotad.store.postgres.schema import read_format

Role = Literal["active", "standby", "silent"]


class AuthorityStatus(NamedTuple):
    name: str
    role: Role
    version: str
    newest_format: int
    lag_records: int


class Status(NamedTuple):
    format: int
    records: int
    authorities: list[AuthorityStatus]


def read_status(connection: Connection) -> Status:
    members, leader, authorities = read_roster(connection), read_leader(connection), []
    last = PostgresJournal(connection).read_end().sequence
    for member in members:
        leads = member.name == leader.name and not leader.resigned
        role: Role = "silent" if not member.is_present else "active" if leads else "standby"
        lag = 0 if role == "active" else last - member.applied
        authorities.append(AuthorityStatus(member.name, role, member.version, member.newest_format, lag))
    return Status(read_format(connection), last, authorities)
