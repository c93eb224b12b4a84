"""Geant4's data sets: finding them, and installing them when asked to."""

import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
import urllib.request
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from calibray.errors import CalibrayError, InputError

CERN = "https://cern.ch/geant4-data/datasets"


@dataclass(frozen=True)
class DataSet:
    """A data set of Geant4 11.4: the variable that points to it, and its names at CERN and on conda-forge."""

    variable: str
    name: str
    version: str
    md5: str

    @property
    def archive(self) -> str:
        return f"G4{self.name}.{self.version}.tar.gz"

    @property
    def package(self) -> str:
        return f"geant4-data-{self.name.lower()}={self.version}"

    def find(self, root: Path) -> Path | None:
        homes = (root, root / "share" / "Geant4" / "data")
        return next((path for home in homes for path in home.glob(f"*{self.name}{self.version}")), None)


# All that FTFP_BERT reads, out of Geant4's twelve.
DATA_SETS = (
    DataSet("G4LEDATA", "EMLOW", "8.8", "328330009df633f7e9b3a9f445745298"),
    DataSet("G4ENSDFSTATEDATA", "ENSDFSTATE", "3.0", "c500728534ce3e9fb2fefa0112eb3a74"),
    DataSet("G4PARTICLEXSDATA", "PARTICLEXS", "4.2", "b63341cc97a472b04ff607b094493174"),
    DataSet("G4LEVELGAMMADATA", "PhotonEvaporation", "6.1.2", "d80ba9bdefcf9e23487a26adfa273304"),
)


def home() -> Path:
    """Where the data sets are: $GEANT4_DATA_DIR, or else a folder in the user's cache."""
    return Path(os.environ.get("GEANT4_DATA_DIR") or "~/.cache/calibray/geant4").expanduser()


def environment() -> dict[str, str]:
    """The variables under which Geant4 finds its data. Without them, importing it may start a download."""
    if find_spec("geant4_pybind") is None:
        raise InputError("Geant4 is not installed: pip install 'calibray[geant4]'")
    variables = {"GEANT4_DATA_DIR": str(home())}
    for data in DATA_SETS:
        folder = data.find(home())
        if folder is None:
            raise InputError(
                f"{home()}: lacks Geant4's data set {data.name} {data.version}; "
                "run `calibray data install-geant4`, or point GEANT4_DATA_DIR to a copy"
            )
        variables[data.variable] = str(folder)
    return variables


def install(mirror: str | None = None) -> Path:
    """Install what `home()` lacks: from a mirror, else with conda if it is there, else from CERN."""
    root = home()
    missing = [data for data in DATA_SETS if data.find(root) is None]
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    root.mkdir(parents=True, exist_ok=True)
    for data in missing:
        # A data set moves into place only once it is whole.
        with tempfile.TemporaryDirectory(dir=root, prefix=".") as scratch:
            unpacked = Path(scratch) / "unpacked"
            if conda and not mirror:
                _install_with_conda(conda, data, unpacked)
            else:
                _download(f"{mirror or CERN}/{data.archive}", data, unpacked)
            folder = data.find(unpacked)
            if folder is None:
                raise CalibrayError(f"the download of {data.name} does not hold version {data.version}")
            folder.rename(root / folder.name)
    return root


def _install_with_conda(conda: str, data: DataSet, prefix: Path) -> None:
    command = [
        conda,
        "create",
        "-y",
        "-p",
        str(prefix),
        "--override-channels",
        "-c",
        "conda-forge",
        data.package,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise CalibrayError(f"{conda} could not install {data.package}:\n{result.stderr[-1000:]}")


def _download(url: str, data: DataSet, folder: Path) -> None:
    with tempfile.TemporaryFile(dir=folder.parent) as archive:
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                shutil.copyfileobj(response, archive)
        except (OSError, ValueError) as error:
            raise CalibrayError(f"{url}: {error}") from None
        archive.seek(0)
        if hashlib.file_digest(archive, "md5").hexdigest() != data.md5:
            raise CalibrayError(f"{url}: does not have the published checksum")
        archive.seek(0)
        with tarfile.open(fileobj=archive) as members:
            # `extractall` takes a filter only from Python 3.11.4. The checksum has vouched for the members.
            members.extraction_filter = getattr(tarfile, "data_filter", None)
            members.extractall(folder)
