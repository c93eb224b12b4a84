"""The commands for Calabi-Yau manifolds."""

from typing import Annotated

import typer

app = typer.Typer()
enumerate_app = typer.Typer(help="Compute a complete list of objects.", no_args_is_help=True)


@app.command()
def hodge(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="An Oxford list, JSON, NumPy, or a table with a `matrix` column."
        ),
    ],
    out: Annotated[str, typer.Option(metavar="FILE", help="The table to write: .csv or .parquet.")],
) -> None:
    """Compute the Hodge numbers of complete intersection Calabi-Yau three- and four-folds."""
    from calibray.cicy.imports import write_hodge_numbers

    table = write_hodge_numbers(file, out)
    typer.echo(f"Wrote {out}: Hodge numbers for {table['reason'].null_count:,} of {len(table):,} matrices.")
    for withheld in table["reason"].drop_null().value_counts().to_pylist():
        typer.echo(f"  {withheld['counts']:,} left empty ({withheld['values']})")


@enumerate_app.command()
def cicy(
    dimension: Annotated[int, typer.Option(metavar="3|4", help="Three-folds or four-folds.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder of Parquet files to write.")],
) -> None:
    """Compute all complete intersection Calabi-Yau manifolds of a dimension, with their Hodge numbers."""
    from calibray.cicy.lists import write_list
    from calibray.storage.datasets import Dataset

    typer.echo(f"Wrote {Dataset.open(write_list(dimension, out)).rows:,} configurations to {out}.")
