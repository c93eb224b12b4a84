"""The `calibray` command."""

import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperGroup, TyperOption

from calibray.cicy import commands as cicy
from calibray.cli import calibration, clusters, data, jobs, limits
from calibray.errors import CalibrayError, InputError
from calibray.interrupts import interruptible
from calibray.muon import commands as muon


class Commands(TyperGroup):
    """Refuses an option that takes one value and is given twice, where Typer would keep the last."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        resolved = _, command, words = super().resolve_command(ctx, args)
        while isinstance(command, TyperGroup) and words and words[0] in command.commands:
            command, words = command.commands[words[0]], words[1:]
        assert command is not None
        # Any other fault is left for the command's own parsing to name.
        *_, given = command.make_parser(typer.Context(command, resilient_parsing=True)).parse_args([*words])
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not option.multiple:
                name = " or ".join([*option.opts, *option.secondary_opts])
                raise InputError(f"{name} is given {count} times, but may be given only once")
        return resolved


app = typer.Typer(
    cls=Commands,
    help="Train scientific regressors on Ray, and turn their predictions into valid confidence sets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (jobs, clusters, calibration, limits, cicy):
    app.add_typer(commands.app)
data.app.add_typer(muon.app)
data.app.add_typer(cicy.enumerate_app, name="enumerate")
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with its status: 2 for bad input, 130 if interrupted, else 1 on failure."""
    try:
        with interruptible():
            app(arguments, prog_name="calibray")
    except KeyboardInterrupt:
        sys.exit(130)
    except (CalibrayError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
