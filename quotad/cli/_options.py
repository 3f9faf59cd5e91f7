"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def option(flag: str, *names: str, **settings: Any) -> Callable[[Command], Command]:
    """A click option that can also be set by a variable: --late-commit by QUOTAD_LATE_COMMIT."""
    variable = "QUOTAD_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, **settings)


data_option = option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="quotad-data",
    metavar="DIR",
    help="The daemon's data directory.",
)
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
store_option = option(
    "--store",
    metavar="URL",
    help="The journal's PostgreSQL database. The data directory remembers it, all but the password.",
)
