"""What every account command shares."""

from collections.abc import Callable
from typing import Any

import click

from quotad.cli._options import data_option, json_option, variable_for
from quotad.cli._output import print_json, printable


class _TextCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        rest = super().parse_args(ctx, args)
        for value in ctx.params.values():
            for item in value if isinstance(value, tuple) else [value]:
                if isinstance(item, str) and item != item.encode(errors="replace").decode():
                    ctx.fail(f"{item!r} is not UTF-8 text")
        return rest


def command(*path: str, group: str = "account") -> Callable[[Callable[..., None]], click.Command]:
    """A command with --data and --json, whose other flags have variables of its own."""

    def declare(function: Callable[..., None]) -> click.Command:
        declared = click.command(path[-1], cls=_TextCommand)(data_option(json_option(function)))
        for option in declared.params:
            if isinstance(option, click.Option) and option.envvar is None:
                option.envvar = variable_for(option.opts[0], of=" ".join([group, *path]))
        return declared

    return declare


def report(as_json: bool, value: Any, *lines: str) -> None:
    if as_json:
        print_json(value)
    else:
        click.echo("\n".join(map(printable, lines)))


def confirm(question: str) -> None:
    try:
        click.confirm(printable(question), abort=True, err=True)
    except click.Abort:
        raise click.ClickException("nothing was changed. --yes goes ahead without asking.") from None
