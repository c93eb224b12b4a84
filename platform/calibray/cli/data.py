"""The commands that take a data set of either built-in problem: import and info."""

from typing import Annotated

import typer

from calibray.errors import InputError
from calibray.muon.commands import Cells, Field, Folder, Material, Size, checked, echo_columns, geometry

app = typer.Typer(help="Make, import, compare and describe data sets.", no_args_is_help=True)


@app.command("import")
def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="HDF5, ROOT, NumPy or Parquet events (a file or a folder), or a list of manifolds.",
        ),
    ],
    out: Folder,
    cells: Cells = None,
    size_mm: Size = None,
    material: Material = None,
    field_tesla: Field = None,
    unit: Annotated[
        str | None, typer.Option(metavar="eV|keV|MeV|GeV|TeV", help="The unit of the deposits.")
    ] = None,
    energy_unit: Annotated[
        str | None, typer.Option(help="That of the true energy.", show_default="--unit")
    ] = None,
    length_unit: Annotated[str, typer.Option(metavar="mm|cm|m", help="That of the entry point.")] = "mm",
    axes: Annotated[str, typer.Option(help="The order of the file's axes, slowest first.")] = "zxy",
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OURS=THEIRS", help="The file's name for deposit, cell, energy, x, y or charge."
        ),
    ] = None,
    tree: Annotated[str | None, typer.Option(help="Which tree of a ROOT file.")] = None,
) -> None:
    """Turn files that you have into a data set.

    The published HDF5 folds and ROOT trees need no options. Other events need --cells, --size-mm and --unit.
    """
    from calibray.cicy.imports import import_list
    from calibray.cicy.reading.recognition import recognises
    from calibray.muon.files import detector_of
    from calibray.muon.imports.layout import Layout
    from calibray.muon.imports.sources import import_events
    from calibray.storage.datasets import Dataset
    from calibray.storage.locations import Location

    layout = checked(
        Layout,
        detector=geometry(cells, size_mm, material, field_tesla),
        unit=unit,
        energy_unit=energy_unit,
        length_unit=length_unit,
        axes=axes,
        columns=dict(pair.partition("=")[::2] for pair in column or []),
        tree=tree,
    )
    # A layout is stated only for events.
    if not (layout.detector.model_fields_set or layout.unit or layout.columns) and recognises(
        Location.of(source)
    ):
        typer.echo(
            f"Wrote {Dataset.open(import_list(Location.of(source), out)).rows:,} configurations to {out}."
        )
    else:
        dataset = import_events(Location.of(source), out, layout)
        typer.echo(f"Wrote {dataset.rows:,} events to {out}: {detector_of(dataset)}.")


@app.command()
def info(path: Annotated[str, typer.Argument(metavar="PATH", help="A Parquet file or a folder.")]) -> None:
    """Check a data set of muon events or manifolds, and say what it holds."""
    from calibray.storage.datasets import Dataset

    dataset = Dataset.open(path)
    names = dataset.schema.names
    if "matrix" in names:
        from calibray.cicy.summary import describe as describe_rows
    elif "cell" in names or "deposit" in names:
        from calibray.muon.summary import describe as describe_rows
    else:
        raise InputError(f"{path}: holds neither events nor manifolds (its columns are {', '.join(names)})")
    megabytes = sum(file.size for file in dataset.files) / 1e6
    echo_columns((describe_rows(dataset) | {"files": f"{len(dataset.files):,}, {megabytes:,.1f} MB"}).items())
