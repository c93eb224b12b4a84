"""The commands under `calibray data` that are about muon events. Each imports what it needs when it runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, TypeVar

import typer

from calibray.errors import InputError, first_fault

app, simulate_app = typer.Typer(), typer.Typer(help="Simulate a data set.", no_args_is_help=True)
app.add_typer(simulate_app, name="simulate")

Checked = TypeVar("Checked")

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
    angle_spread_mrad: Annotated[
        float, typer.Option(metavar="S", help="The standard deviation of the muons' angles, in x and in y.")
    ] = 0,
    tilt_mrad: Annotated[
        float, typer.Option(metavar="T", help="Their mean angle in x, where they bend.")
    ] = 0,
    field_scale: Annotated[float, typer.Option(help="The true field over the stated one.")] = 1,
    energy_scale: Annotated[float, typer.Option(help="A recorded deposit over the true one.")] = 1,
    gain_spread: Annotated[float, typer.Option(help="The relative spread of the cells' gains.")] = 0,
    dead_share: Annotated[float, typer.Option(help="The share of the cells that record nothing.")] = 0,
    noise_gev: Annotated[float, typer.Option(help="Gaussian noise in every cell.")] = 0,
    threshold_gev: Annotated[
        float | None, typer.Option(help="A cell is recorded above it.", show_default="3 times the noise")
    ] = None,
    channel_seed: Annotated[int, typer.Option(help="Picks the gains and the dead cells.")] = 0,
    tracker_mrad: Annotated[
        float | None, typer.Option(help="Add the direction from a tracker with this resolution.")
    ] = None,
    nuisance: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW,HIGH", help="Vary a condition, such as tilt_mrad, from event to event."
        ),
    ] = None,
    shard_events: Annotated[
        int | None, typer.Option(help="Events in a file.", show_default="1000; Geant4: 100")
    ] = None,
    address: Annotated[
        str | None, typer.Option(help="A Ray cluster to use, in place of this machine.")
    ] = None,
) -> None:
    """Simulate muons in a calorimeter, on Ray. The same command again resumes."""
    from calibray.muon.jobs.campaign import simulate_on_ray
    from calibray.muon.simulation import Simulation

    simulation = checked(
        Simulation,
        engine=engine,
        events=events,
        seed=seed,
        spectrum=spectrum,
        energy_gev=energy_gev,
        beam_half_width_mm=beam_half_width_mm,
        detector=geometry(cells, size_mm, material, field_tesla),
        angle_spread_mrad=angle_spread_mrad,
        tilt_mrad=tilt_mrad,
        field_scale=field_scale,
        energy_scale=energy_scale,
        gain_spread=gain_spread,
        dead_share=dead_share,
        noise_gev=noise_gev,
        threshold_gev=threshold_gev,
        channel_seed=channel_seed,
        tracker_mrad=tracker_mrad,
        nuisance=_ranges(nuisance or []),
        shard_events=shard_events,
    )
    folder = simulate_on_ray(simulation, out, address)
    typer.echo(f"{folder} holds {events:,} events from {simulation.simulator}: {simulation.detector}.")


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
    from calibray.muon.comparison import differences, report

    result = differences.compare(a, b, events)
    report.write_report(result, out)
    table = report.classifier_table(result)
    echo_columns([table.header, *table.rows])
    typer.echo(f"{report.answer(result)}\nWrote {out}/report.html.")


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


def checked(kind: Callable[..., Checked], **options: object) -> Checked:
    """Typed settings, or a refusal that names the option that is wrong."""
    from pydantic import ValidationError

    try:
        return kind(**options)
    except ValidationError as error:
        raise InputError(first_fault(error).removeprefix("detector.")) from None


def _ranges(options: Sequence[str]) -> dict[str, list[str]]:
    ranges: dict[str, list[str]] = {}
    for option in options:
        name, _, bounds = option.partition("=")
        if bounds.count(",") != 1 or name in ranges:
            raise InputError(f"--nuisance {option}: expected NAME=LOW,HIGH, once for each name")
        ranges[name] = bounds.split(",")
    return ranges


def geometry(*values: Any) -> dict[str, Any]:
    names = ("cells", "size_mm", "material", "field_tesla")
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def echo_columns(rows: Iterable[Sequence[str]]) -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
