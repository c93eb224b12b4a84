"""The commands for a table of predictions: calibrate, intervals and diagnose."""

from typing import Annotated, Literal

import typer

from calibray.cli.options import (
    Bounds,
    Constraints,
    Covariance,
    Group,
    Level,
    Mean,
    Model,
    NoCovariance,
    Nominals,
    NoVariance,
    NoWeight,
    Nuisance,
    Quantiles,
    Scales,
    Sd,
    Theta,
    Values,
    Variance,
    Weight,
    column_option,
)
from calibray.cli.toys import TOYS, coverage_at
from calibray.errors import InputError

app = typer.Typer()

FAILED = 3


@app.command()
def calibrate(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="CSV, Parquet or ROOT: theta, mean and variance.")
    ],
    out: Annotated[str, typer.Option(metavar="MODEL", help="The folder to write.")],
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a different model that the folder holds.")
    ] = False,
    start_from: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A calibration on a cheaper simulator, which these rows correct."),
    ] = None,
    bounds: Bounds = None,
    scale: Scales = None,
    values: Values = None,
    nuisance: Nuisance = None,
    nominal: Nominals = None,
    constraint: Constraints = None,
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
        typer.Option(
            help="Say how well these rows fix the coverage.", show_default="under 50,000 effective rows"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="For the boosters and the bootstrap.")] = 0,
    theta: Theta = None,
    mean: Mean = None,
    variance: Variance = None,
    sd: Sd = None,
    quantiles: Quantiles = None,
    no_variance: NoVariance = False,
    covariance: Covariance = None,
    no_covariance: NoCovariance = False,
    weight: Weight = None,
    no_weight: NoWeight = False,
    group: Group = None,
) -> None:
    """Calibrate a model's predictions, on simulated rows that it was not trained on."""
    from calibray.inference.space import Space
    from calibray.tables.columns import Columns
    from calibray.tables.commands import calibrate_table
    from calibray.tables.space import Ranges

    columns = Columns(
        theta=theta,
        mean=mean,
        variance=variance,
        covariance=covariance,
        no_covariance=no_covariance,
        weight=weight,
        no_weight=no_weight,
        group=group,
        sd=sd,
        quantiles=quantiles,
        no_variance=no_variance,
        nuisance=nuisance,
    )
    ranges = Ranges(bounds or (), scale or (), values or (), nominal or (), constraint or ())
    result = calibrate_table(table, out, columns, ranges, method, level, seed, bootstrap, replace, start_from)
    settings = result.waldo.settings
    origin = "" if settings.bounds_given else " (the table's range; --bounds sets it)"
    region = settings.space.describe(settings.bounds)
    typer.echo(f"Calibrated on {settings.rows:,} rows, for {region}{origin}.")
    if strict := settings.joint_space.strict.parameters[len(settings.space) :]:
        origin = "" if settings.nuisance_bounds_given else " (the table's range)"
        region = Space(strict).describe([each.bounds for each in strict])
        typer.echo(f"The sets are made to cover for every {region}{origin}.")
    if constrained := [each.name for each in settings.nuisance if each.constraint]:
        typer.echo(f"They cover on average over {', '.join(constrained)}, and not at each value.")
    if settings.effective_rows != settings.rows:
        typer.echo(
            f"Being weighted, repeated or related, they are worth {settings.effective_rows:,} effective rows."
        )
    if logarithmic := [each.name for each in settings.space.parameters if each.scale == "log"]:
        typer.echo(f"The scale is logarithmic for {', '.join(logarithmic)}.")
    if result.remark:
        typer.echo(result.remark)
    if settings.difference:
        typer.echo(settings.difference.explanation)
    if result.precision:
        typer.echo(result.precision.explanation)
    typer.echo(f"Wrote {out}. Check it on independent rows with `calibray diagnose`.")


@app.command()
def intervals(
    model: Model,
    table: Annotated[str, typer.Argument(metavar="TABLE", help="CSV, Parquet or ROOT: mean and variance.")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    level: Level = 0.683,
    mean: Mean = None,
    variance: Variance = None,
    sd: Sd = None,
    quantiles: Quantiles = None,
    covariance: Covariance = None,
    no_covariance: NoCovariance = False,
    insist: Annotated[bool, typer.Option("--insist", help="Use a run's model that is unsafe.")] = False,
) -> None:
    """Write a confidence set for each prediction."""
    from calibray.tables.columns import Columns
    from calibray.tables.commands import write_intervals

    columns = Columns(
        mean=mean,
        variance=variance,
        covariance=covariance,
        no_covariance=no_covariance,
        sd=sd,
        quantiles=quantiles,
    )
    counts = write_intervals(model, table, out, columns, level, insist)
    typer.echo(f"Wrote {counts.rows:,} {'set' if counts.rows == 1 else 'sets'} at {100 * level:g}% to {out}.")
    for count, remark in (
        (counts.at_a_bound, "at a bound, where that end is not a measured limit"),
        (counts.in_pieces, "in several pieces, of which lower and upper are only the hull"),
        (counts.empty, "empty: no θ within the bounds explains the prediction at this level"),
    ):
        if count:
            typer.echo(f"  {count:,} {remark}")
    if counts.remark:
        typer.echo(counts.remark)


@app.command()
def diagnose(
    model: Annotated[
        str,
        typer.Argument(metavar="MODEL", help="A model folder. Leave it out to diagnose anyone's intervals."),
    ],
    table: Annotated[
        str | None,
        typer.Argument(
            metavar="TABLE", help="CSV, Parquet or ROOT: theta, with mean and variance or lower and upper."
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write report.html and diagnosis.json.")
    ] = None,
    level: Level = 0.683,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="NAME=VALUE,...",
            help="In place of a table, simulate at this point.",
            rich_help_panel="Toys",
        ),
    ] = None,
    toys: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many.", show_default=f"{TOYS:,}", rich_help_panel="Toys"),
    ] = None,
    problem: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:NAME", help="Your own problem, which is then imported.", rich_help_panel="Toys"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Of the toys.", rich_help_panel="Toys")] = 0,
    bounds: Bounds = None,
    scale: Scales = None,
    values: Values = None,
    nuisance: Nuisance = None,
    theta: Theta = None,
    mean: Mean = None,
    variance: Variance = None,
    sd: Sd = None,
    quantiles: Quantiles = None,
    covariance: Covariance = None,
    no_covariance: NoCovariance = False,
    lower: Annotated[str | None, column_option("the intervals' low ends", "lower, or NAME_lower")] = None,
    upper: Annotated[str | None, column_option("the intervals' high ends", "upper, or NAME_upper")] = None,
    weight: Weight = None,
    no_weight: NoWeight = False,
    group: Group = None,
) -> None:
    """Test the coverage at every θ, on independent rows. Exit status 3 means that it fails."""
    if at is not None:
        if table or out or bounds or scale or values:
            raise InputError(
                "--at simulates its own rows, and takes no TABLE, --out, --bounds, --scale or --values"
            )
        raise typer.Exit(
            FAILED * (coverage_at(model, at, TOYS if toys is None else toys, level, problem, seed) == "fail")
        )
    if toys is not None or problem:
        raise InputError("--toys and --problem need --at NAME=VALUE")
    from calibray.inference.diagnostics.summary import summary_rows
    from calibray.tables.columns import Columns
    from calibray.tables.commands import SIMULATOR_CAVEAT
    from calibray.tables.diagnoses import diagnose_interval_table, diagnose_table
    from calibray.tables.space import Ranges

    columns = Columns(
        theta=theta,
        mean=mean,
        variance=variance,
        lower=lower,
        upper=upper,
        covariance=covariance,
        no_covariance=no_covariance,
        weight=weight,
        no_weight=no_weight,
        group=group,
        sd=sd,
        quantiles=quantiles,
        nuisance=nuisance,
    )
    if table is None:
        ranges = Ranges(bounds or (), scale or (), values or ())
        result = diagnose_interval_table(model, columns, ranges, level)
    elif bounds or scale or values:
        option = "bounds" if bounds else "scale" if scale else "values"
        raise typer.BadParameter(f"a model has its own {option}", param_hint=f"--{option}")
    else:
        result = diagnose_table(model, table, columns, level)
    diagnosis = result.diagnosis
    if out:
        from calibray.studies.diagnosis_report import write_diagnosis

        write_diagnosis(diagnosis, out)
    typer.echo(f"{diagnosis.verdict}: {diagnosis.explanation}")
    for label, value in summary_rows(diagnosis):
        typer.echo(f"  {label:<15}{value}")
    if result.remark:
        typer.echo(result.remark)
    typer.echo(SIMULATOR_CAVEAT)
    if out:
        typer.echo(f"Wrote {out.rstrip('/')}/report.html.")
    if diagnosis.verdict == "fail":
        raise typer.Exit(FAILED)
