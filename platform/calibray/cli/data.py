"""The commands that make, import and inspect data."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, TypeVar

import typer

from calibray.errors import InputError, first_fault

app = typer.Typer(help="Make, import, compare and describe data sets.", no_args_is_help=True)
simulate_app = typer.Typer(help="Simulate a data set.", no_args_is_help=True)
app.add_typer(simulate_app, name="simulate")

Settings = TypeVar("Settings")

Folder = Annotated[str, typer.Option(metavar="DIR", help="The folder of Parquet files to write.")]
Cells = Annotated[
    tuple[int, int, int] | None,
    typer.Option(metavar="Z X Y", help="Cells along each axis; the paper has 50 32 32."),
]
Size = Annotated[
    tuple[float, float, float] | None,
    typer.Option(metavar="Z X Y", help="The detector's size; the paper has 2032 120 120."),
]
Material = Annotated[str | None, typer.Option(help="A name from Geant4's NIST table.", show_default="PbWO4")]
Field = Annotated[float | None, typer.Option(help="The magnetic field, along y.", show_default="2")]


@simulate_app.command()
def muons(
    events: Annotated[int, typer.Option(metavar="N", help="How many muons.")],
    out: Folder,
    engine: Annotated[str, typer.Option(metavar="fast|geant4", help="The simulator.")] = "fast",
    seed: Annotated[int, typer.Option(metavar="S", help="Different seeds share no event.")] = 0,
    spectrum: Annotated[
        str, typer.Option(metavar="uniform|log", help="Uniform in energy, or in its logarithm.")
    ] = "uniform",
    energy_gev: Annotated[tuple[float, float], typer.Option(metavar="LOW HIGH", help="The muons' range.")] = (
        50,
        8000,
    ),
    beam_half_width_mm: Annotated[
        float, typer.Option(help="How far from the axis muons enter, in x and y.")
    ] = 20,
    cells: Cells = None,
    size_mm: Size = None,
    material: Material = None,
    field_tesla: Field = None,
    shard_events: Annotated[
        int | None, typer.Option(help="Events in a file.", show_default="1000; Geant4: 100")
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to use, in place of this machine.")
    ] = None,
) -> None:
    """Simulate muons in a calorimeter, on Ray. The same command again resumes."""
    from calibray.muon.simulation import Simulation
    from calibray.studies.simulation import simulate_on_ray

    simulation = _settings(
        Simulation,
        engine=engine,
        events=events,
        seed=seed,
        spectrum=spectrum,
        energy_gev=energy_gev,
        beam_half_width_mm=beam_half_width_mm,
        detector=_geometry(cells, size_mm, material, field_tesla),
        shard_events=shard_events,
    )
    folder = simulate_on_ray(simulation, out, address)
    typer.echo(f"{folder} holds {events:,} events from {simulation.simulator}: {simulation.detector}.")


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
    from calibray.muon.imports.layout import Layout
    from calibray.studies.data_sets import import_data

    layout = _settings(
        Layout,
        detector=_geometry(cells, size_mm, material, field_tesla),
        unit=unit,
        energy_unit=energy_unit,
        length_unit=length_unit,
        axes=axes,
        columns=dict(pair.partition("=")[::2] for pair in column or []),
        tree=tree,
    )
    typer.echo(import_data(source, out, layout))


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="Muon events: a Parquet file or a folder.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The events to compare with them.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for the report.")] = "runs/compare",
    events: Annotated[
        int, typer.Option(metavar="N", min=50, help="The most events to use of each.")
    ] = 20_000,
) -> None:
    """Report how two samples of muon events differ, and whether a classifier can tell them apart."""
    from calibray.muon.comparison import differences as comparison
    from calibray.muon.comparison import report as comparison_report

    result = comparison.compare(a, b, events)
    comparison_report.write_report(result, out)
    table = comparison_report.classifier_table(result)
    _echo_columns([table.header, *table.rows])
    typer.echo(f"{comparison_report.answer(result)}\nWrote {out}/report.html.")


@app.command()
def info(path: Annotated[str, typer.Argument(metavar="PATH", help="A Parquet file or a folder.")]) -> None:
    """Check a data set of muon events or manifolds, and say what it holds."""
    from calibray.studies.data_sets import describe

    _echo_columns(describe(path).items())


@app.command()
def install_geant4(
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A copy of CERN's folder of data sets.")
    ] = None,
) -> None:
    """Download the data that Geant4 needs (0.8 GB on disk) to $GEANT4_DATA_DIR or ~/.cache/calibray/geant4.

    It comes from conda-forge if micromamba, mamba or conda is installed, and else from CERN.
    """
    from calibray.muon.geant4.datasets import install

    typer.echo(f"Geant4's data is in {install(mirror)}.")


def _settings(kind: Callable[..., Settings], **options: object) -> Settings:
    """Typed settings, or a refusal that names the option that is wrong."""
    from pydantic import ValidationError

    try:
        return kind(**options)
    except ValidationError as error:
        raise InputError(first_fault(error).removeprefix("detector.")) from None


def _geometry(*values: Any) -> dict[str, Any]:
    names = ("cells", "size_mm", "material", "field_tesla")
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def _echo_columns(rows: Iterable[Sequence[str]]) -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
