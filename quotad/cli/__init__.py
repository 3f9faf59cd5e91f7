"""The `quotad` command. Each subcommand is the module of its name, imported only when it is used."""

import importlib
import pkgutil

import click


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
def main() -> None:
    """A quota authority for LLM gateways."""
