"""Import and describe a data set of either problem."""

from calibray.errors import InputError
from calibray.muon.files import detector_of
from calibray.muon.imports.layout import Layout
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location, Place


def import_data(source: Place, out: Place, layout: Layout) -> str:
    """Write a list of manifolds or a calorimeter's events as a data set, and say what was written."""
    from calibray.cicy.imports import import_list
    from calibray.cicy.reading.recognition import recognises
    from calibray.muon.imports.sources import import_events

    source = Location.of(source)
    # A layout is stated only for events.
    if not (layout.detector.model_fields_set or layout.unit or layout.columns) and recognises(source):
        return f"Wrote {Dataset.open(import_list(source, out)).rows:,} configurations to {out}."
    dataset = import_events(source, out, layout)
    return f"Wrote {dataset.rows:,} events to {out}: {detector_of(dataset)}."


def describe(path: Place) -> dict[str, str]:
    """What a data set holds, as a line of text by topic."""
    dataset = Dataset.open(path)
    names = dataset.schema.names
    if "matrix" in names:
        from calibray.cicy.summary import describe as describe_rows
    elif "cell" in names or "deposit" in names:
        from calibray.muon.summary import describe as describe_rows
    else:
        raise InputError(f"{path}: holds neither events nor manifolds (its columns are {', '.join(names)})")
    megabytes = sum(file.size for file in dataset.files) / 1e6
    return describe_rows(dataset) | {"files": f"{len(dataset.files):,}, {megabytes:,.1f} MB"}
