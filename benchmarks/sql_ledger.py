"""The peer on PostgreSQL: a ledger in tables, with one prepared statement and one commit for each operation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.job import RATIOS
from quotad.bench import BenchError
from quotad.bench.postgres import Postgres

OPENING_QUOTA = 10**15

_TABLES = """
    CREATE TABLE accounts (
        id integer PRIMARY KEY, balance bigint NOT NULL, held bigint NOT NULL
    ) WITH (fillfactor = 70);
    CREATE TABLE prices (model integer PRIMARY KEY, input numeric NOT NULL, output numeric NOT NULL);
    CREATE TABLE holds (
        request bigint PRIMARY KEY, account integer NOT NULL, held bigint NOT NULL,
        input numeric NOT NULL, output numeric NOT NULL, expires timestamptz NOT NULL, charged bigint
    ) WITH (fillfactor = 70);
"""
# A Reserve, then its Commit. It has no budgets, tokens or expiry sweep, and a repeated Reserve is only an error.
_CYCLE = r"""
\set account random(1, :accounts)
\set model random(1, :models)
\set request random(1, 4000000000000000000)
\set input random(100, 3000)
\set output random(10, 500)
WITH priced AS (
    SELECT input, output, ceil(input * :input + output * 1024)::bigint AS hold FROM prices WHERE model = :model
), taken AS (
    UPDATE accounts SET held = held + hold FROM priced WHERE id = :account AND balance - held >= hold
    RETURNING id, hold, input, output
) INSERT INTO holds SELECT :request, id, hold, input, output, now() + interval '10 minutes' FROM taken RETURNING held;
WITH settled AS (
    UPDATE holds SET charged = round(input * :input + output * :output) WHERE request = :request AND charged IS NULL
    RETURNING account, held, charged
) UPDATE accounts SET balance = balance - charged, held = accounts.held - settled.held FROM settled
WHERE id = account RETURNING charged, balance - accounts.held;
"""
OPERATIONS_PER_CYCLE = 2


def run_sql_ledger(server: Postgres, accounts: int, connections: int, seconds: int) -> float:
    """Operations a second, on new tables, once the books are seen to balance."""
    with _ledger(server, accounts) as schema:
        script = server.home / "cycle.sql"
        script.write_text(_CYCLE)
        script.chmod(0o644)
        output = server.run(
            "pgbench",
            *("--no-vacuum", "--protocol=prepared", f"--client={connections}", f"--time={seconds}", f"--file={script}"),
            *(f"--define=accounts={accounts}", f"--define=models={len(RATIOS)}"),
            server.url(schema, user="postgres"),
        )
        cycles, rate = re.findall(r"(?:actually processed:|tps =) ([\d.]+)", output)
        [(settled, charged)] = server.sql("SELECT count(charged), sum(charged) FROM holds", schema)
        [(spent,)] = server.sql(f"SELECT sum({OPENING_QUOTA} - balance) FROM accounts", schema)
        if settled != int(cycles) or spent != charged:
            raise BenchError(
                f"the SQL ledger settled {settled} of {cycles} cycles, charged {charged}, and took {spent}"
            )
    return float(rate) * OPERATIONS_PER_CYCLE


@contextmanager
def _ledger(server: Postgres, accounts: int) -> Iterator[str]:
    schema = server.new_schema()
    prices = ", ".join(
        f"({number}, {model}, {model * completion})" for number, (model, _, completion) in enumerate(RATIOS.values(), 1)
    )
    server.sql(
        f"""{_TABLES}
        INSERT INTO prices VALUES {prices};
        INSERT INTO accounts SELECT id, {OPENING_QUOTA}, 0 FROM generate_series(1, {accounts}) AS id;
        ANALYZE accounts, prices""",
        schema,
    )
    server.sql("CHECKPOINT")
    yield schema
    server.sql(f"DROP SCHEMA {schema} CASCADE")
