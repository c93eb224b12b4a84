import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]


@dataclass(frozen=True)
class Page:
    file: Path

    @property
    def text(self):
        return self.file.read_text()

    def blocks(self, language):
        return re.findall(rf"^```{language}\n(.*?)^```", self.text, re.DOTALL | re.MULTILINE)

    @property
    def commands(self):
        """The arguments of each `calibray` line, but for synopses."""
        lines = "".join(self.blocks("sh")).replace("\\\n", "").splitlines()
        found = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("calibray ")]
        return [words for words in found if not any(word == "JOB" or word.startswith("[") for word in words)]

    def run_python(self, count=None):
        """Run the blocks, or the first few, as one script. Return the names as they stand after each."""
        names, after = {}, []
        for block in self.blocks("python")[:count]:
            exec(compile(block, self.file, "exec"), names)
            after.append(dict(names))
        return after


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture
def root():
    return ROOT


@pytest.fixture(params=PAGES, ids=lambda file: file.name)
def page(request):
    """Each page in turn."""
    return Page(request.param)


@pytest.fixture
def manual():
    """The pages by name: `manual["muons"]`."""
    return {file.stem: Page(file) for file in reversed(PAGES)}
