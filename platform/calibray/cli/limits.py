"""The commands for results to publish, from a table's calibration or a run's model: limits and plot."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from calibray.cli.options import Covariance, Level, Mean, Model, NoCovariance, Quantiles, Sd, Variance
from calibray.errors import InputError, naming

if TYPE_CHECKING:
    from calibray.tables.columns import Columns

app = typer.Typer()

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A table with mean and variance; or, for a run's model, observations as `predict` reads them.",
    ),
]
Problem = Annotated[
    str | None, typer.Option(metavar="MODULE:NAME", help="Your own problem, which is then imported.")
]
NoCls = Annotated[bool, typer.Option("--no-cls", help="The plain one-sided limit, in place of CLs.")]
Insist = Annotated[
    bool,
    typer.Option("--insist", help="Use data that is unlike the calibration's, or a model that is unsafe."),
]


class Kind(StrEnum):
    P_VALUE = "p-value"
    CLS = "cls"
    BELT = "belt"
    CONTOURS = "contours"


@app.command()
def limits(
    model: Model,
    data: Data,
    out: Annotated[str, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    level: Level = 0.95,
    no_cls: NoCls = False,
    problem: Problem = None,
    insist: Insist = False,
    mean: Mean = None,
    variance: Variance = None,
    sd: Sd = None,
    quantiles: Quantiles = None,
) -> None:
    """Write each row's upper limit, the expected limit with its bands, and the significance."""
    from calibray.tables.columns import Columns

    columns = Columns(mean=mean, variance=variance, sd=sd, quantiles=quantiles)
    if _reads_observations(model, columns, problem):
        from calibray.pipeline.saved.upper_limits import write_model_limits

        lines = write_model_limits(model, data, out, level, not no_cls, problem, insist)
    else:
        from calibray.tables.limits import write_table_limits

        lines = write_table_limits(model, data, out, columns, level, not no_cls, insist)
    typer.echo("\n".join(lines))


@app.command()
def plot(
    model: Model,
    data: Data,
    out: Annotated[str, typer.Option(metavar="FILE", help="The .pdf, .svg or .png file to write.")],
    kind: Annotated[
        list[Kind] | None, typer.Option(help="A picture; repeatable.", show_default="all that the model has")
    ] = None,
    row: Annotated[int, typer.Option(min=1, metavar="N", help="The row of DATA, counted from 1.")] = 1,
    level: Annotated[
        list[float] | None,
        typer.Option(
            metavar="P", help="A level; repeatable. Limits take the highest.", show_default="0.683, 0.95"
        ),
    ] = None,
    no_cls: NoCls = False,
    problem: Problem = None,
    insist: Insist = False,
    mean: Mean = None,
    variance: Variance = None,
    sd: Sd = None,
    quantiles: Quantiles = None,
    covariance: Covariance = None,
    no_covariance: NoCovariance = False,
) -> None:
    """Draw one observation's p-value against θ, CLs curve and confidence belt, or contours of two."""
    from calibray.reports.papers.figure import picture_file, write_pictures
    from calibray.tables.columns import Columns

    file = picture_file(out)
    columns = Columns(
        mean=mean,
        variance=variance,
        sd=sd,
        quantiles=quantiles,
        covariance=covariance,
        no_covariance=no_covariance,
    )
    if _reads_observations(model, columns, problem):
        from calibray.pipeline.saved.upper_limits import observed_row

        calibration, observed, remarks = observed_row(model, data, row - 1, problem, insist)
    else:
        from calibray.tables.limits import TablePredictions

        table = TablePredictions.of(model, data, columns, insist)
        if row > len(table.data):
            raise InputError(f"{data}: has no row {row}, but only {len(table.data):,}")
        calibration, observed, remarks = table.calibration, table.data[row - 1 : row], table.remarks
    with naming(model):
        kinds = write_pictures(
            calibration, observed, file, [each.value for each in kind or ()], level, not no_cls
        )
    typer.echo("\n".join([f"Wrote {out}, for row {row}: {', '.join(kinds)}.", *remarks]))


def _reads_observations(model: str, columns: "Columns", problem: str | None) -> bool:
    """A run's model does, unless the command names the columns of its predictions."""
    from calibray.storage.commits import read_manifest

    has_predictor = "predictor.json" in read_manifest(model, "model").files
    is_named = columns != type(columns)()
    if problem and (is_named or not has_predictor):
        raise InputError("--problem is for a run's model and observations, not for a table of predictions")
    return has_predictor and not is_named
