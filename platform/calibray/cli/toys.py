"""The form of `diagnose` that simulates toys at one point."""

import typer

from calibray.errors import InputError

TOYS = 10_000


def coverage_at(model: str, at: str, toys: int, level: float, problem: str | None, seed: int) -> str:
    """Print the coverage there, and return its verdict."""
    from calibray.pipeline.saved.at_point import diagnose_at

    found = diagnose_at(model, _point(at), toys, level, problem, seed)
    typer.echo(found)
    return found.verdict


def _point(text: str) -> dict[str, float]:
    pairs = [part.partition("=") for part in text.split(",")]
    try:
        point = {name.strip().casefold(): float(value) for name, _, value in pairs}
    except ValueError:
        raise InputError(f"--at {text}: expected NAME=NUMBER, with commas between several") from None
    if len(point) < len(pairs):
        raise InputError(f"--at {text}: names a parameter twice")
    return point
