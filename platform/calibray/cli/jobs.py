"""The commands for jobs and their models: run, predict and compare."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from calibray.reports.page import Table

app = typer.Typer()

Redo = Annotated[
    bool, typer.Option("--redo", help="Replace a finished run's results if your code has changed.")
]


@app.command()
def run(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help="A YAML file, or a built-in job such as muon-quick.")
    ],
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="The run folder.", show_default="runs/JOB")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option("--address", metavar="ADDRESS", help="A Ray cluster.", show_default="this machine"),
    ] = None,
    redo: Redo = False,
) -> None:
    """Train, calibrate and diagnose. The same command again resumes."""
    from calibray.studies.running import run_job

    finished = run_job(job, overrides or (), out, address, redo)
    _show([finished.findings.table], finished.findings.report.answer)
    typer.echo(f"Report: {finished.folder / 'report.html'}")


@app.command()
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run's models/NAME.")],
    data: Annotated[
        str,
        typer.Argument(
            metavar="DATA", help="A Parquet file or folder; for a CICY model, any file of matrices."
        ),
    ],
    out: Annotated[str, typer.Option(metavar="FILE", help="The .csv or .parquet file to write.")],
    level: Annotated[float, typer.Option(metavar="P", help="The confidence level.")] = 0.683,
    problem: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Your own problem, which is then imported.")
    ] = None,
    insist: Annotated[
        bool,
        typer.Option(
            "--insist", help="Use data that is unlike the calibration's, or a model that is unsafe."
        ),
    ] = False,
) -> None:
    """Write a prediction and a confidence set for each row of new data, or each matrix's Hodge numbers."""
    from calibray.pipeline.saved import prediction

    typer.echo("\n".join(prediction.predict(model, data, out, level, problem, insist=insist).summary))


@app.command()
def compare(
    runs: Annotated[list[str], typer.Argument(metavar="RUN RUN...", help="Folders of finished runs.")],
) -> None:
    """Set finished runs side by side: the settings in which they differ, and their results."""
    from calibray.studies.side_by_side import side_by_side

    _show(*side_by_side(runs))


def _show(tables: Sequence["Table"], paragraphs: Sequence[str]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column
    from rich.table import Table as Drawn

    console = Console(markup=False, highlight=False, emoji=False)
    for table in tables:
        # A narrow terminal may fold the figures, but must not cut anything short.
        columns = [
            Column(name, no_wrap=index < 2, overflow="fold") for index, name in enumerate(table.header)
        ]
        drawn = Drawn(*columns, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
        for row in table.rows:
            drawn.add_row(*row)
        console.print(drawn)
    for paragraph in paragraphs:
        # A command must stay on one line, to be copied.
        console.print(paragraph, soft_wrap=paragraph.startswith("calibray "))
