"""The arguments and options that the commands for tables share."""

from typing import Annotated

import typer

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A folder from `calibrate`, or a run's models/NAME.")
]
Level = Annotated[float, typer.Option(metavar="P", help="The confidence level.")]
Bounds = Annotated[
    list[tuple[float, float]] | None,
    typer.Option(
        metavar="LOW HIGH",
        help="The values that θ can take; once for each parameter in order, then for any nuisance ones.",
        show_default="the table's range",
        rich_help_panel="Parameters",
    ),
]
Scales = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=log",
        help="A parameter's scale, log or linear; repeatable.",
        show_default="the one on which the rows are more even",
        rich_help_panel="Parameters",
    ),
]
Values = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=0,1,2",
        help="The only values that a parameter takes, or NAME=1..50 for whole numbers; repeatable.",
        rich_help_panel="Parameters",
    ),
]


def column_option(holding: str, default: str, each: str = "parameter") -> typer.models.OptionInfo:
    return typer.Option(
        metavar="A,B",
        help=f"The columns of {holding}, one for each {each}.",
        show_default=default,
        rich_help_panel="Columns",
    )


Theta = Annotated[str | None, column_option("true values", "theta, or the model's parameters")]
Mean = Annotated[str | None, column_option("predicted means", "mean, or NAME_mean")]
Variance = Annotated[str | None, column_option("predicted variances", "variance, or NAME_variance")]
Sd = Annotated[str | None, column_option("standard deviations, in place of variances", "std, sd or sigma")]
Quantiles = Annotated[
    str | None,
    typer.Option(
        metavar="LOW,HIGH",
        help="The columns of two quantiles of each parameter, in place of variances.",
        show_default="such as q16,q84",
        rich_help_panel="Columns",
    ),
]
NoVariance = Annotated[
    bool, typer.Option("--no-variance", help="Use the means alone.", rich_help_panel="Columns")
]
Nuisance = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="The columns of nuisance parameters: sets must cover at every value of them.",
        rich_help_panel="Parameters",
    ),
]
Nominals = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="A nuisance parameter's best value; repeatable.",
        show_default="the middle",
        rich_help_panel="Parameters",
    ),
]
Constraints = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=MEAN,SD",
        help="A column that was drawn from this Gaussian, over which sets cover on average; repeatable.",
        rich_help_panel="Parameters",
    ),
]
Covariance = Annotated[str | None, column_option("covariances", "A_B_covariance", "pair: AB,AC,BC")]
NoCovariance = Annotated[
    bool,
    typer.Option("--no-covariance", help="Take the predictions as uncorrelated.", rich_help_panel="Columns"),
]
Weight = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column of each row's weight.", rich_help_panel="Columns"),
]
NoWeight = Annotated[
    bool,
    typer.Option(
        "--no-weight", help="Pass over a column that is named like a weight.", rich_help_panel="Columns"
    ),
]
Group = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="A label that related rows share.", rich_help_panel="Columns"),
]
