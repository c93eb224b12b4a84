"""The quantities of an observation that is a list of events, and made-up observations of that kind."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibray.guards.probes import MOST_NUMBERS, MOST_PROBES
from calibray.guards.quantities import Quantity
from calibray.storage.event_lists import EventLists

# Of an event's numbers, so many are watched. Every further fence would loosen the others.
MOST_NUMBERS_WATCHED = 20


@dataclass(frozen=True)
class EventQuantities:
    """How many events there are, the context, and the mean and extremes of each of an event's numbers.

    Attributes:
        columns: that of the events, and then those of the context.
        event: the shape of one.
    """

    columns: Sequence[str]
    event: tuple[int, ...]

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        events, *context = self.columns
        names = [f"{events}{list(index) or ''}" for index in np.ndindex(self.event)][:MOST_NUMBERS_WATCHED]
        return (
            Quantity(name="the number of events", is_magnitude=True, is_summary=True),
            *(Quantity(name=name) for name in context),
            *(
                Quantity(name=f"the events' {kind} {name}", is_summary=True)
                for kind in ("mean", "least", "greatest")
                for name in names
            ),
        )

    def measure(self, lists: EventLists) -> np.ndarray:
        """A row of the `quantities` for each observation. Those of no events are NaN, which is ordinary."""
        values = lists.matrix[:, :MOST_NUMBERS_WATCHED]
        total, *extremes = (lists.reduced(each, values, np.nan) for each in (np.add, np.minimum, np.maximum))
        return np.column_stack([lists.counts, lists.context, total / lists.counts[:, None], *extremes])


def made_up_lists(lists: EventLists) -> EventLists:
    """Observations that are much like these, and hold none of their events.

    Each number is drawn by itself from a line through its quantiles. Whole numbers stay whole.
    """
    rng = np.random.default_rng(0)

    def like(values: np.ndarray, rows: int) -> np.ndarray:
        if not values.size:
            return np.zeros((rows, values.shape[1]))
        levels = np.linspace(0.02, 0.98, 9)
        quantiles = np.quantile(values, levels, axis=0).T
        drawn = np.transpose([np.interp(rng.uniform(0.02, 0.98, rows), levels, each) for each in quantiles])
        return np.where((values == values.round()).all(axis=0), drawn.round(), drawn)

    numbers = lists.matrix.shape[1]
    rows = int(np.clip(MOST_NUMBERS / (numbers * lists.counts.mean() + 1), 2, MOST_PROBES))
    # However rare events are, some of these have one.
    counts = np.maximum(np.quantile(lists.counts, np.linspace(0.02, 0.98, rows)), np.arange(rows) % 2).astype(
        int
    )
    events = like(lists.matrix, counts.sum()).reshape(-1, *lists.values.shape[1:])
    return EventLists(events, counts, like(lists.context, rows))
