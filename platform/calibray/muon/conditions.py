"""How a real beam and readout differ from ideal ones, and which of those differences are not known."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Self

import pyarrow as pa
from pydantic import Field, ValidationError, field_validator, model_validator

from calibray.errors import InputError, first_fault
from calibray.training.settings import Settings

UNITS = {
    "angle_spread_mrad": "mrad",
    "tilt_mrad": "mrad",
    "field_scale": "",
    "energy_scale": "",
    "gain_spread": "",
    "dead_share": "",
    "noise_gev": "GeV",
    "threshold_gev": "GeV",
}
"""The conditions that can be nuisance parameters."""

OF_CHANNELS = ("gain_spread", "dead_share", "noise_gev", "threshold_gev")
"""Those that belong to each cell's electronics, and so to one segmentation."""

THRESHOLD_SIGMAS = 3.0


class Conditions(Settings):
    """The beam's angles, the field and the readout. The defaults are ideal.

    Attributes:
        angle_spread_mrad: the standard deviation of the muons' angles to z, in x and in y.
        tilt_mrad: their mean angle in x, the plane in which they bend.
        field_scale: the true field over the one that the detector states.
        energy_scale: a recorded deposit over the true one.
        gain_spread: the standard deviation of the logarithm of the cells' gains, whose mean is 1.
        dead_share: of the cells, which record nothing.
        noise_gev: Gaussian noise in every live cell, empty ones too.
        threshold_gev: a cell is recorded above it; by default three times the nominal noise.
        channel_seed: picks the gains and the dead cells, which are the same in every event.
        tracker_mrad: the resolution of a tracker that measures each muon's angle in x.
        nuisance: the lowest and highest values of the conditions that are not known. Each event has its own.
    """

    angle_spread_mrad: float = Field(default=0.0, ge=0, le=10)
    tilt_mrad: float = Field(default=0.0, ge=-10, le=10)
    field_scale: float = Field(default=1.0, ge=0.5, le=1.5)
    energy_scale: float = Field(default=1.0, ge=0.5, le=1.5)
    gain_spread: float = Field(default=0.0, ge=0, le=0.5)
    dead_share: float = Field(default=0.0, ge=0, le=0.5)
    noise_gev: float = Field(default=0.0, ge=0, le=10)
    threshold_gev: float | None = Field(default=None, ge=0, le=100)
    channel_seed: int = Field(default=0, ge=0, lt=2**32)
    tracker_mrad: float | None = Field(default=None, ge=0, le=10)
    nuisance: dict[str, tuple[float, float]] = Field(default_factory=dict)

    @field_validator("nuisance", mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Null takes one nuisance parameter out of a job, or all of them."""
        if isinstance(given, Mapping):
            return {name: bounds for name, bounds in given.items() if bounds is not None}
        return {} if given is None else given

    @model_validator(mode="after")
    def _can_be_read_out(self) -> Self:
        for name, (low, high) in self.nuisance.items():
            if name not in UNITS:
                raise ValueError(f"nuisance: {name} is not one of {', '.join(UNITS)}")
            if low >= high:
                raise ValueError(f"nuisance.{name}: the lower bound comes first, and is below the upper")
            try:
                for value in low, high:
                    Conditions.model_validate({"threshold_gev": 100, name: value})
            except ValidationError as error:
                raise ValueError(f"nuisance.{first_fault(error)}") from None
        if self.bounds_of("threshold_gev")[0] < self.bounds_of("noise_gev")[1]:
            raise ValueError(
                "threshold_gev: is below the noise, so a sixth of all cells or more would pass it"
            )
        return self

    @staticmethod
    def from_schema(schema: pa.Schema, source: str) -> Conditions:
        """Those that a table's metadata states, which are ideal if it states none."""
        try:
            return Conditions.model_validate_json((schema.metadata or {}).get(b"conditions", "{}"))
        except ValidationError as error:
            raise InputError(f"{source}: conditions metadata: {first_fault(error)}") from None

    def metadata(self) -> dict[str, str]:
        return {"conditions": json.dumps(self.stated)} if self.stated else {}

    def __str__(self) -> str:
        """
        >>> print(Conditions(tilt_mrad=1, nuisance={"field_scale": (0.9, 1.1)}))
        tilt_mrad 1, field_scale 0.9 to 1.1
        """
        fixed = (
            f"{name} {value:g}"
            for name, value in self.stated.items()
            if name not in ("nuisance", *self.nuisance)
        )
        varied = (f"{name} {low:g} to {high:g}" for name, (low, high) in self.nuisance.items())
        return ", ".join([*fixed, *varied]) or "none stated"

    @property
    def stated(self) -> dict[str, Any]:
        """The settings that are not ideal, as JSON."""
        return self.model_dump(mode="json", include=set(Conditions.model_fields), exclude_defaults=True)

    @property
    def imperfections(self) -> list[str]:
        """The names of the conditions that are not ideal, or not always."""
        return [name for name in UNITS if set(self.bounds_of(name)) != {Conditions().nominal(name)}]

    @property
    def is_cut(self) -> bool:
        """Whether events have a threshold, as all with noise do."""
        return "threshold_gev" in self.imperfections

    def nominal(self, name: str) -> float:
        """Its fixed value. For a nuisance parameter whose bounds leave that out, their middle.

        >>> conditions = Conditions(nuisance={"noise_gev": (0.25, 0.75), "dead_share": (0, 0.1)})
        >>> [conditions.nominal(name) for name in ("noise_gev", "threshold_gev", "dead_share")]
        [0.5, 1.5, 0.0]
        """
        value = getattr(self, name)
        if value is None:
            value = THRESHOLD_SIGMAS * self.nominal("noise_gev")
        low, high = self.nuisance.get(name, (value, value))
        return value if low <= value <= high else (low + high) / 2

    def bounds_of(self, name: str) -> tuple[float, float]:
        return self.nuisance.get(name) or (self.nominal(name), self.nominal(name))

    def at(self, values: Mapping[str, float]) -> Self:
        """With these values, and with no nuisance parameters: the others are nominal."""
        fixed = {name: self.nominal(name) for name in UNITS}
        return self.model_copy(update={**fixed, **values, "nuisance": {}})
