"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from quotad.wording.values import show_in

Command = TypeVar("Command", bound=Callable[..., Any])


def variable_for(flag: str, of: str = "") -> str:
    """--late-commit is QUOTAD_LATE_COMMIT, and --model of "log" is QUOTAD_LOG_MODEL.

    A flag that narrows a report or changes a charge names its command, so that another's variable has no effect.
    """
    words = ["quotad", *of.split(), flag.split("/")[0].removeprefix("--")]
    return "_".join(words).replace("-", "_").upper()


def option(flag: str, *names: str, of: str = "", **settings: Any) -> Callable[[Command], Command]:
    """A click option that can also be set by a variable."""
    return click.option(flag, *names, envvar=variable_for(flag, of), **settings)


def _show_in_its_currency(context: click.Context, parameter: click.Parameter, data: Path) -> Path:
    from quotad.cli._currency import ledger_currency

    show_in(lambda: ledger_currency().code)
    return data


data_option = option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="quotad-data",
    metavar="DIR",
    help="The daemon's data directory.",
    is_eager=True,  # An amount is read in its ledger's currency.
    callback=_show_in_its_currency,
)
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
store_option = option(
    "--store",
    metavar="URL",
    help="The journal's PostgreSQL database. The data directory remembers it, all but the password.",
)
