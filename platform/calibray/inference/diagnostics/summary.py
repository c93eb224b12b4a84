"""A diagnosis in words."""

from calibray.inference.diagnostics.diagnosis import Diagnosis


def summary_rows(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    """A diagnosis in a few labelled lines, for the terminal and the report."""
    worst, size = diagnosis.worst, "length" if len(diagnosis.bounds) == 1 else "volume"
    describe = diagnosis.space.describe
    chance = "" if diagnosis.verdict == "fail" else "; not significant"
    rows = [
        ("level", f"{100 * diagnosis.level:g}%"),
        ("coverage", f"{diagnosis.coverage:.1%} ± {diagnosis.coverage_error:.1%} on {diagnosis.rows:,} rows"),
        (
            "worst region",
            f"{worst.coverage:.1%} for {describe(worst.box)} ({worst.rows:,} rows{chance})",
        ),
        (f"mean {size}", f"{diagnosis.mean_length:.4g}"),
        (f"median {size}", f"{diagnosis.median_length:.4g}"),
        ("empty sets", f"{diagnosis.empty_share:.2%}"),
    ]
    if diagnosis.overcovered:
        most = max(diagnosis.overcovered, key=lambda region: region.coverage or 0)
        where = f"in {len(diagnosis.overcovered)} of {len(diagnosis.bins)} bins"
        rows.append(("overcoverage", f"{where}, up to {most.coverage:.1%} for {describe(most.box)}"))
    return rows
