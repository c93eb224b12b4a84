"""The conditions under which a user's events were taken. A job never reads those events out again."""

from itertools import islice

from calibray.errors import InputError
from calibray.muon.conditions import Conditions
from calibray.muon.files import read_events
from calibray.muon.readout import Readout
from calibray.storage.datasets import Dataset

OUR_SIMULATORS = ("calibray fast simulator", "Geant4 11.4 FTFP_BERT")
# Among fewer, there may be no faint one by chance.
MANY_CELLS = 1000


def conditions_of(data: Dataset, stated: Conditions) -> Conditions:
    """Those of the first file that our simulators made. For other events, those that are `stated`."""
    return next(iter(_simulated(data).values()), stated)


def check_calibrates(data: Dataset, stated: Conditions) -> None:
    """Refuse a T′ whose sets would allow for less than the job says, or cover only on average."""
    for file, own in _simulated(data).items():
        for name in (name for name in stated.imperfections if name not in own.imperfections):
            raise InputError(
                f"{file}: was simulated with an ideal {name}, unlike the job's simulation. A job applies no "
                "conditions to events that it is given: give them to `calibray data simulate muons`"
            )
        for name in (name for name in own.nuisance if name not in stated.nuisance):
            raise InputError(
                f"{file}: its {name} varies from event to event, so sets would cover only on average; "
                f"set simulation.nuisance.{name} to {list(own.nuisance[name])}"
            )


def check_unread(data: Dataset, readout: Readout) -> None:
    """Refuse events that say that they have a threshold, or show it: exact ones have many faint cells."""
    cut = [file for file, own in _simulated(data).items() if own.is_cut]
    for events in islice(read_events(data, columns=["cell", "deposit"]), 1):
        deposit, detector = events.deposit[events.deposit > 0], events.detector
        if min(len(deposit), detector.cell_count) >= MANY_CELLS and deposit.min() > readout.noise(detector):
            cut.append(str(data.files[0]))
    if cut:
        raise InputError(
            f"{cut[0]}: has been read out with a threshold, and `readout` would add noise a second time; "
            "give exact deposits, or set readout.ideal"
        )


def _simulated(data: Dataset) -> dict[str, Conditions]:
    return {
        str(part.file): Conditions.from_schema(part.schema, str(part.file))
        for part in data.parts
        if (part.schema.metadata or {})
        .get(b"simulator", b"")
        .decode(errors="replace")
        .startswith(OUR_SIMULATORS)
    }
