"""The commands for jobs and their models: run and predict."""

from typing import Annotated

import typer

app = typer.Typer()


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
) -> None:
    """Train, calibrate and diagnose. The same command again resumes."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from calibray.studies.study import run_job

    finished = run_job(job, overrides or (), out, address)
    findings, console = finished.findings, Console(markup=False, highlight=False, emoji=False)
    table = Table(*findings.table.header, box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    # A narrow terminal may wrap the figures, but must not cut a name or a verdict short.
    for column in table.columns[:2]:
        column.no_wrap = True
    for row in findings.table.rows:
        table.add_row(*row)
    console.print(table)
    for paragraph in findings.report.answer:
        console.print(paragraph)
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
) -> None:
    """Write a prediction and a confidence set for each row of new data, or each matrix's Hodge numbers."""
    from calibray.studies import prediction

    written = prediction.predict(model, data, out, level, problem)
    if not written.calibrated_on:
        answered = written.rows - written.left_empty
        typer.echo(f"Wrote {out}: predicted Hodge numbers for {answered:,} of {written.rows:,} matrices.")
        if written.left_empty:
            typer.echo(f"  {written.left_empty:,} left empty (direct products)")
        typer.echo(
            "They are a network's estimates, with no confidence level; `calibray hodge` computes them."
        )
        return
    typer.echo(f"Wrote {written.rows:,} sets at {100 * level:g}% to {out}.")
    typer.echo(f"They cover as stated for data like that of {' and '.join(written.calibrated_on)}.")
