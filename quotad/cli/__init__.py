"""The `quotad` command. Each subcommand is the module of its name, imported only when it is used."""

import importlib
import pkgutil
from pathlib import Path

import click

from quotad.cli._options import option

_FILE = click.Path(dir_okay=False, path_type=Path)
_LOCAL_COMMANDS = ("archive", "audit", "backup", "bench", "demo", "handover", "resend", "restore", "serve", "store")


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="quotad")
@option("--admin", metavar="ADDR", help="Send the command to this admin port, in place of the daemon in --data.")
@option("--admin-token-file", type=_FILE, help="With --admin: the token to send.")
@option("--admin-ca", type=_FILE, help="With --admin: the CAs to trust, in place of the public ones.")
@option("--admin-cert", type=_FILE, help="With --admin: a client certificate and its key, in one PEM file.")
@click.pass_context
def main(context: click.Context, /, **remote: object) -> None:
    """A quota authority for LLM gateways."""
    typed = context.get_parameter_source("admin") == click.core.ParameterSource.COMMANDLINE
    if typed and context.invoked_subcommand in _LOCAL_COMMANDS:
        raise click.UsageError(f"{context.invoked_subcommand} works on a data directory, and takes no --admin")
