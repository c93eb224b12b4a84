"""The `calibray` command."""

import sys

import typer

from calibray.cli import calibration, cicy, clusters, data, jobs
from calibray.errors import CalibrayError, InputError
from calibray.interrupts import interruptible

app = typer.Typer(
    help="Train scientific regressors on Ray, and turn their predictions into valid confidence sets.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (jobs, clusters, calibration, cicy):
    app.add_typer(commands.app)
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
