"""What a user says about a foreign file: its geometry, its units and its names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import Field

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.training.settings import Settings

EnergyUnit = Literal["eV", "keV", "MeV", "GeV", "TeV"]
Role = Literal["deposit", "cell", "energy", "x", "y", "charge", "direction_mrad"]

GEV = {"eV": 1e-9, "keV": 1e-6, "MeV": 1e-3, "GeV": 1.0, "TeV": 1e3}
MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
PUBLISHED_NAMES = {"deposit": "rechit_energy", "energy": "true_energy", "x": "true_x", "y": "true_y"}


class Layout(Settings):
    """How to read a file. What is None is taken from the file, or from the published files' conventions.

    Attributes:
        detector: what is stated of it replaces what the file says, or else the paper's.
        unit: of the deposits, and of the true energy unless `energy_unit` differs.
        length_unit: of the entry point.
        axes: the order of the axes in dense arrays and in cell numbers, slowest first.
        columns: the file's name for any of our columns.
        tree: which tree of a ROOT file to read.
    """

    detector: Detector = Detector()
    unit: EnergyUnit | None = None
    energy_unit: EnergyUnit | None = None
    length_unit: Literal["mm", "cm", "m"] = "mm"
    axes: Literal["zxy", "zyx", "xyz", "xzy", "yxz", "yzx"] = "zxy"
    columns: dict[Role, str] = Field(default_factory=dict)
    tree: str | None = None

    def roles(self, names: Sequence[str], source: str) -> dict[str, str]:
        """Which of our columns each of these is, in any letter case. Those that are none are left out.

        >>> Layout().roles(["rechit_energy", "Energy", "run"], "a.root")
        {'rechit_energy': 'deposit', 'Energy': 'energy'}
        """
        roles: dict[str, str] = {}
        for role, name in self.columns.items():
            if name not in names:
                raise InputError(f"{source}: has no column {name} (it has {', '.join(names)})")
            roles[name] = role
        for role in get_args(Role):
            if role not in self.columns:
                usual = (role, PUBLISHED_NAMES.get(role))
                found = [name for name in names if name.lower() in usual and name not in roles]
                if len(found) > 1:
                    raise InputError(
                        f"{source}: has both {' and '.join(found)}; choose with --column {role}=NAME"
                    )
                roles |= dict.fromkeys(found, role)
        if "deposit" not in roles.values():
            raise InputError(
                f"{source}: has no column deposit (it has {', '.join(names) or 'none'}); "
                "name it with --column deposit=NAME"
            )
        return roles

    def shape(self, detector: Detector) -> tuple[int, ...]:
        """The number of cells along each axis, in the file's order."""
        return tuple(detector.cells["zxy".index(axis)] for axis in self.axes)
