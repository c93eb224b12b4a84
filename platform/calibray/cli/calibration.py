"""The commands for a table of predictions: calibrate, intervals and diagnose."""

from typing import Annotated, Literal

import typer

app = typer.Typer()

FAILED = 3

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder from `calibrate`, or a run's models/NAME.")
]
Level = Annotated[float, typer.Option(metavar="P", help="The confidence level.")]
Bounds = Annotated[
    tuple[float, float] | None,
    typer.Option(metavar="LOW HIGH", help="The values that θ can take.", show_default="the table's range"),
]


def _column(holding: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="NAME", help=f"The column of {holding}.", rich_help_panel="Columns")


Theta = Annotated[str, _column("true values")]
Mean = Annotated[str, _column("predicted means")]
Variance = Annotated[str, _column("predicted variances")]


@app.command()
def calibrate(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="CSV or Parquet: theta, mean and variance.")],
    out: Annotated[str, typer.Option(metavar="MODEL", help="The folder to write.")],
    bounds: Bounds = None,
    method: Annotated[
        Literal["adaptive", "boosting", "lightgbm"],
        typer.Option(help="adaptive serves every level; the boosters are fitted for each --level."),
    ] = "adaptive",
    level: Annotated[
        list[float] | None,
        typer.Option(
            metavar="P", help="A level that you will use; repeatable.", show_default="0.683, 0.9, 0.95"
        ),
    ] = None,
    bootstrap: Annotated[
        bool | None,
        typer.Option(help="Say how well these rows fix the coverage.", show_default="under 50,000 rows"),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For the boosters and the bootstrap.")] = 0,
    theta: Theta = "theta",
    mean: Mean = "mean",
    variance: Variance = "variance",
) -> None:
    """Calibrate a model's predictions, on simulated rows that it was not trained on."""
    from calibray.studies.tables import Columns, calibrate_table

    result = calibrate_table(
        table, out, Columns(theta, mean, variance), bounds, method, level, seed, bootstrap
    )
    settings = result.waldo.settings
    origin = "" if bounds else " (the table's range; --bounds sets it)"
    region = settings.space.describe(settings.bounds)
    typer.echo(f"Calibrated on {settings.rows:,} rows, for {region}{origin}.")
    if result.precision:
        typer.echo(result.precision.explanation)
    typer.echo(f"Wrote {out}. Check it on independent rows with `calibray diagnose`.")


@app.command()
def intervals(
    model: Model,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="CSV or Parquet: mean and variance.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    level: Level = 0.683,
    mean: Mean = "mean",
    variance: Variance = "variance",
) -> None:
    """Write a confidence set for each prediction."""
    from calibray.studies.tables import Columns, write_intervals

    counts = write_intervals(model, table, out, Columns(mean=mean, variance=variance), level)
    typer.echo(f"Wrote {counts.rows:,} {'set' if counts.rows == 1 else 'sets'} at {100 * level:g}% to {out}.")
    for count, remark in (
        (counts.at_a_bound, "at a bound, where that end is not a measured limit"),
        (counts.in_pieces, "in several pieces, of which lower and upper are only the hull"),
        (counts.empty, "empty: no θ within the bounds explains the prediction at this level"),
    ):
        if count:
            typer.echo(f"  {count:,} {remark}")


@app.command()
def diagnose(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model folder. Leave it out to diagnose anyone's intervals."),
    ],
    table: Annotated[
        str | None,
        typer.Argument(
            metavar="TABLE", help="CSV or Parquet: theta, with mean and variance or lower and upper."
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write report.html and diagnosis.json.")
    ] = None,
    level: Level = 0.683,
    bounds: Bounds = None,
    theta: Theta = "theta",
    mean: Mean = "mean",
    variance: Variance = "variance",
    lower: Annotated[str, _column("the intervals' low ends")] = "lower",
    upper: Annotated[str, _column("the intervals' high ends")] = "upper",
) -> None:
    """Test the coverage at every θ, on independent rows. Exit status 3 means that it fails."""
    from calibray.inference.diagnostics.summary import summary_rows
    from calibray.studies import tables

    columns = tables.Columns(theta, mean, variance, lower, upper)
    if table is None:
        diagnosis = tables.diagnose_interval_table(model, columns, bounds, level)
    elif bounds:
        raise typer.BadParameter("a model has its own bounds", param_hint="--bounds")
    else:
        diagnosis = tables.diagnose_table(model, table, columns, level)
    if out:
        from calibray.studies.diagnosis_report import write_diagnosis

        write_diagnosis(diagnosis, out)
    typer.echo(f"{diagnosis.verdict}: {diagnosis.explanation}")
    for label, value in summary_rows(diagnosis):
        typer.echo(f"  {label:<15}{value}")
    typer.echo(tables.SIMULATOR_CAVEAT)
    if out:
        typer.echo(f"Wrote {out.rstrip('/')}/report.html.")
    if diagnosis.verdict == "fail":
        raise typer.Exit(FAILED)
