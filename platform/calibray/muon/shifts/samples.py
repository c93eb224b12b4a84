"""Events under standard shifts of the conditions, each a step beyond what a calibration allows for."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from pydantic import ValidationError

from calibray.muon.conditions import OF_CHANNELS, THRESHOLD_SIGMAS, Conditions
from calibray.muon.events import Events
from calibray.muon.readout import Readout
from calibray.muon.simulation import Simulation

UNSHIFTED = "none"
# The scales move the way that makes a muon look slower, and noise steps by the default readout's.
STEPS = {
    "angle_spread_mrad": 1.0,
    "tilt_mrad": 1.0,
    "field_scale": 0.05,
    "energy_scale": -0.05,
    "gain_spread": 0.05,
    "dead_share": 0.02,
}
OF_READOUT = ("energy_scale", *OF_CHANNELS)

ReadOut = Callable[[Events, Conditions, int], Events]


def shifted_conditions(simulation: Simulation) -> dict[str, Conditions]:
    """By a label for the report. All else is nominal. A shift that cannot be simulated is left out.

    >>> list(shifted_conditions(Simulation(events=1, nuisance={"tilt_mrad": (-0.5, 0.5)})))[:3]
    ['none', 'angle_spread_mrad from 0 to 1', 'tilt_mrad from 0.5 to 1.5']
    """
    nominal = simulation.at({}).conditions
    found = {UNSHIFTED: nominal}
    for name, step in (STEPS | {"noise_gev": Readout().noise(simulation.detector)}).items():
        edge = simulation.bounds_of(name)[step > 0]
        values = {name: edge + step}
        if name == "noise_gev":
            values["threshold_gev"] = max(nominal.nominal("threshold_gev"), THRESHOLD_SIGMAS * values[name])
        with suppress(ValidationError):
            shifted = Conditions.model_validate(nominal.stated | values)
            found[f"{name} from {edge:.3g} to {values[name]:.3g}"] = shifted
    return found


def shifted_events(simulation: Simulation, read_out: ReadOut) -> Iterator[tuple[str, Events]]:
    """Shifts of the readout alone read the same deposits again, which saves simulating them."""

    @cache
    def deposits(spread: float, tilt: float, field: float) -> Events:
        beam = {"angle_spread_mrad": spread, "tilt_mrad": tilt, "field_scale": field}
        exact = simulation.at({name: Conditions().nominal(name) for name in OF_READOUT} | beam)
        return next(exact.batches(rows=exact.events))

    for label, conditions in shifted_conditions(simulation).items():
        events = deposits(conditions.angle_spread_mrad, conditions.tilt_mrad, conditions.field_scale)
        yield label, read_out(events, conditions, simulation.seed)
