"""The `calibray` command."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from calibray.errors import CalibrayError, InputError

app = typer.Typer(
    help="Train scientific regressors on Ray, and turn predictions into confidence sets with correct coverage.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
found = {
    n: import_module(f"calibray.cli.{n}")
    for n in ("jobs", "calibration", "cicy", "data")
    if find_spec(f"calibray.cli.{n}")
}
data = found["data"].app if "data" in found else typer.Typer()
for name, module in found.items():
    if name != "data":
        app.add_typer(module.app)
if "cicy" in found:
    data.add_typer(found["cicy"].enumerate_app, name="enumerate")
app.add_typer(data, name="data")


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with its status: 2 for bad input, 1 for any other failure."""
    try:
        app(arguments, prog_name="calibray")
    except (CalibrayError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
