import json
import uuid

import pytest

from calibray.errors import InputError
from calibray.storage.commits import committing, is_committed, read_manifest
from calibray.storage.locations import Location
from calibray.storage.locks import locked


@pytest.fixture(params=["disk", "uri"])
def folder(request, tmp_path):
    """A local folder, and one in PyArrow's in-memory file system, to which files are uploaded."""
    if request.param == "disk":
        return Location.of(tmp_path / "new" / "out")
    location = Location.of(f"mock:///{uuid.uuid4().hex}/out")
    location.filesystem.create_dir(location.path)
    return location


def write(folder, kind, recipe=None, fail=False, **files):
    with committing(folder, kind, recipe) as target:
        for name, text in files.items():
            (target / name).write_text(text)
        if fail:
            raise KeyboardInterrupt


def test_a_committed_folder_lists_its_files(folder):
    write(folder, "model", a="one", b="three")
    assert read_manifest(folder, "model").files == {"a": 3, "b": 5}
    assert folder.files() == ["_manifest.json", "a", "b"]


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "deep" / "out", "model", fail=True, a="one")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_replacement_keeps_the_old_model(folder):
    write(folder, "model", a="old")
    with pytest.raises(KeyboardInterrupt):
        write(folder, "model", fail=True, a="newer")
    assert read_manifest(folder, "model").files == {"a": 3}
    write(folder, "model", a="newer")
    assert (folder / "a").read_bytes() == b"newer"


def test_an_interrupted_recipe_resumes_and_is_unreadable_until_then(folder):
    with pytest.raises(KeyboardInterrupt):
        write(folder, "data", {"seed": 1}, fail=True, a="one")
    assert not is_committed(folder)
    with pytest.raises(InputError, match="unfinished"):
        read_manifest(folder, "data")
    with pytest.raises(InputError, match="different"):
        write(folder, "data", {"seed": 2}, b="two")
    write(folder, "data", {"seed": 1}, b="two")
    assert list(read_manifest(folder, "data").files) == ["a", "b"]
    assert is_committed(folder, {"seed": 1})
    assert not is_committed(folder, {"seed": 2})


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("data", "data", "different"), ("data", "model", "different"), ("model", "model", "b would be lost")],
)
def test_nothing_stored_is_lost_to_a_later_write(folder, first, second, cause):
    write(folder, first, a="one", b="two")
    with pytest.raises(InputError, match=cause):
        write(folder, second, a="other")
    assert (folder / "a").read_bytes() == b"one"
    assert is_committed(folder)


def test_a_users_own_folder_is_refused(folder):
    (folder / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        write(folder, "model", a="one")


def test_a_truncated_file_and_a_newer_format_are_refused(folder):
    write(folder, "model", a="one")
    (folder / "a").write_text("on")
    with pytest.raises(InputError, match="has changed"):
        read_manifest(folder, "model")
    (folder / "_manifest.json").write_text(json.dumps({"format": 99, "kind": "model"}))
    with pytest.raises(InputError, match="newer calibray"):
        read_manifest(folder, "model")


def test_one_changed_byte_in_a_model_is_noticed(folder):
    write(folder, "model", a="1.5")
    (folder / "a").write_text("7.5")
    with pytest.raises(InputError, match="a: is damaged"):
        read_manifest(folder, "model")


def test_a_users_note_beside_a_report_does_not_stop_the_next_ones(folder):
    write(folder, "report", a="one")
    (folder / "note").write_text("mine")
    write(folder, "report", a="two")
    write(folder, "report", a="three")
    assert (folder / "note").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["../outside", "{}/outside", "link", "predictor/link"])
def test_a_model_cannot_point_outside_its_folder(tmp_path, name):
    (tmp_path / "outside").write_text("one")
    (tmp_path / "model/predictor").mkdir(parents=True)
    if name.endswith("link"):
        (tmp_path / "model" / name).symlink_to(tmp_path / "outside")
    manifest = {"kind": "model", "files": {name.format(tmp_path): 3}}
    (tmp_path / "model/_manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"is a link|not a file within the folder"):
        read_manifest(tmp_path / "model", "model")


def test_a_password_in_an_address_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="password") as refusal:
        Location.of("mock://key:hunter2@bucket/run")
    assert "hunter2" not in str(refusal.value)


def test_a_folder_has_one_writer(tmp_path):
    folder = Location.of(tmp_path)
    with locked(folder), pytest.raises(InputError, match="another run"), locked(folder):
        pass
    with locked(folder):
        assert folder.files() == []
