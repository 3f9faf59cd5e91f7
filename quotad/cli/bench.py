"""`quotad bench`: load-tests a daemon, then checks every balance."""

import json
import math
import signal
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from quotad.bench import BenchError
from quotad.cli._admin import local_admin_service
from quotad.cli._options import json_option, option
from quotad.store.directory import DataDirectory

if TYPE_CHECKING:
    from quotad.bench.load import Load
    from quotad.bench.run import Target, Workload

DEFAULT_SECONDS = 10
SIDECAR_SETTLE_SECONDS = 60
MAX_OPERATIONS_IN_FLIGHT = 1_000_000
INTERRUPTED_STATUS = 130

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class _Flags:
    connections: int
    in_flight: int
    batch: int | None
    rate: int | None
    duration: float | None
    cycles: int | None
    charge: bool
    trace: Path | None
    model: tuple[str, ...]
    usage: Literal["plain", "provider", "response"]
    accounts: int
    tree: bool
    refuse: int
    data: Path | None
    target: str | None
    target_token_file: Path | None
    tls_ca: Path | None
    client_cert: Path | None
    as_json: bool


@click.command()
@option("--connections", type=click.IntRange(1, 10_000), default=8, help="Connections to open.")
@option("--in-flight", type=click.IntRange(1, 10_000), default=32, help="Calls in flight on each.")
@option("--batch", type=click.IntRange(1, 8192), help="Send Batch calls of this many operations.")
@option("--rate", type=click.IntRange(1, 10**9), help="Open loop: start this many cycles a second.")
@option(
    "--duration",
    type=click.FloatRange(0, 86_400, min_open=True),
    metavar="SECONDS",
    help=f"Stop after this long. Without it or --cycles: {DEFAULT_SECONDS} seconds, or one pass of the trace.",
)
@option("--cycles", type=click.IntRange(1, 10**12), help="Stop after this many cycles.")
@option("--charge", is_flag=True, help="Make each cycle one Charge.")
@option("--trace", type=_FILE, help="A CSV file of input and output token counts, in place of the built-in mix.")
@option("--model", multiple=True, help="A model to bill. Repeat it for more. By default, eight of the daemon's.")
@option(
    "--usage",
    type=click.Choice(["plain", "provider", "response"]),
    default="plain",
    help="Send token counts, an OpenAI usage object, or a whole OpenAI response.",
)
@option("--accounts", type=click.IntRange(1, 10**7), default=10_000, help="Accounts to bill. 1 is one hot account.")
@option("--tree", is_flag=True, help="Put them in a 4-level tree, with a budget and rate limits at each level.")
@option("--refuse", type=click.IntRange(0, 100), default=0, metavar="PERCENT", help="Leave this share unfunded.")
# Not QUOTAD_DATA, which is likely to name a production daemon.
@option(
    "--data",
    of="bench",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Test the daemon that is running on this data directory, in place of a scratch one.",
)
@option("--target", metavar="ADDR", help="With --data: send the load here, such as to a sidecar.")
@option("--target-token-file", type=_FILE, help="With --data: the token to send, in place of its gateway token.")
@option("--tls-ca", type=_FILE, help="With --data: connect by TLS, trusting the certificates in this PEM file.")
@option("--client-cert", type=_FILE, help="With --tls-ca: a PEM file of a certificate and its key, for mutual TLS.")
@json_option
def bench(**values: Any) -> None:
    """Load-test a daemon, then check every balance.

    A cycle is a Reserve and then its Commit. Only test accounts that this run creates are touched.
    """
    flags = _Flags(**values)
    _check(flags)
    try:
        _bench(flags)
    except BenchError as error:
        raise click.ClickException(str(error)) from error


def _check(flags: _Flags) -> None:
    if flags.data is None and (flags.target or flags.target_token_file or flags.tls_ca):
        raise click.UsageError("--target, --target-token-file and --tls-ca need --data, to create the test accounts")
    if flags.client_cert and not flags.tls_ca:
        raise click.UsageError("--client-cert needs --tls-ca")
    if flags.duration and math.isnan(flags.duration):
        raise click.UsageError("--duration must be a number of seconds")
    if flags.refuse and flags.charge:
        raise click.UsageError("--refuse cannot go with --charge: a Charge is never refused for money")
    if flags.refuse and flags.accounts * flags.refuse < 100:
        raise click.UsageError(f"--refuse {flags.refuse} needs more --accounts, to leave one unfunded")
    if flags.connections * flags.in_flight * (flags.batch or 1) > MAX_OPERATIONS_IN_FLIGHT:
        raise click.UsageError(f"--connections x --in-flight x --batch is over {MAX_OPERATIONS_IN_FLIGHT:,}")


def _bench(flags: _Flags) -> None:
    try:
        from quotad.bench import report
        from quotad.bench.run import run
    except ImportError as error:
        raise BenchError(f"the load generator cannot start: {error}") from error

    workload = _workload(flags)
    load = _load(flags, len(workload.traffic))
    with ExitStack() as stack:
        stack.callback(_show_status, "")
        # So that SIGTERM tidies up as Ctrl-C does.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        target = _target(flags, flags.data or _start_scratch_daemon(stack), stack)
        outcome = run(target, workload, load, _show_progress, _show_status)
    click.echo(json.dumps(report.as_json(outcome, load), indent=2) if flags.as_json else report.as_text(outcome, load))
    if outcome.differences:
        raise BenchError("the daemon's balances differ from the independent sum")
    if outcome.measurement.interrupted:
        sys.exit(INTERRUPTED_STATUS)


def _workload(flags: _Flags) -> "Workload":
    from quotad.bench.run import Workload
    from quotad.bench.trace import read_trace
    from quotad.bench.workload import built_in_mix

    return Workload(
        traffic=read_trace(flags.trace) if flags.trace else built_in_mix(),
        models=flags.model,
        usage_form=flags.usage,
        accounts=flags.accounts,
        unfunded=flags.accounts * flags.refuse // 100,
        tree=flags.tree,
    )


def _load(flags: _Flags, requests: int) -> "Load":
    from quotad.bench.load import Load

    seconds, cycles = flags.duration, flags.cycles
    if seconds is None and cycles is None:
        seconds, cycles = (None, requests) if flags.trace else (DEFAULT_SECONDS, None)
    return Load(flags.connections, flags.in_flight, flags.batch or 0, flags.charge, flags.rate, seconds, cycles)


def _start_scratch_daemon(stack: ExitStack) -> Path:
    from quotad.bench.cores import on_separate_cores
    from quotad.daemon.scratch import scratch_daemon
    from quotad.daemon.settings import StartError

    _show_status("Starting a scratch daemon")
    # Ctrl-C goes to the daemon too. It inherits this mask, and so keeps serving while the run winds down.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        return stack.enter_context(on_separate_cores(scratch_daemon())).data
    except StartError as error:
        raise BenchError(str(error)) from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _target(flags: _Flags, data: Path, stack: ExitStack) -> "Target":
    from quotad.bench.run import Target, client_tls

    directory = DataDirectory(data)
    try:
        address = flags.target or directory.gateway_address()
        token = flags.target_token_file.read_text("utf-8-sig") if flags.target_token_file else directory.gateway_token()
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot find the address and token of a daemon in {data}: {error}") from error
    tls = client_tls(flags.tls_ca, flags.client_cert) if flags.tls_ca else None
    admin = stack.enter_context(local_admin_service(data))
    return Target(admin, address, token.strip(), tls, SIDECAR_SETTLE_SECONDS if flags.target else 0)


def _show_progress(seconds: float, cycles: int, operations: int) -> None:
    _show_status(f"{seconds:.0f} s, {cycles:,} cycles, {operations / seconds:,.0f} operations a second")


def _show_status(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{text}", nl=False, err=True)
