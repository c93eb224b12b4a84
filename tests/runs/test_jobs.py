from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibray.errors import InputError
from calibray.muon.jobs.settings import MuonJob
from calibray.runs.jobs import BUILT_IN, JobFile
from calibray.studies.loading import job_of
from calibray.studies.variants import searched_variants

PLAIN = "problem: muons\nmodels:\n  cnn:\n    training:\n      learning_rate: 0.001\n"


def read(tmp_path, content, *overrides):
    file = tmp_path / "my job é.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return JobFile.read(str(file), overrides).as_job(MuonJob)


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN.glob("*.yaml")))
def test_each_built_in_job_is_valid_and_its_resolved_form_is_the_same_job(tmp_path, name):
    job = job_of(JobFile.read(name))
    (tmp_path / "job.yaml").write_text(job.to_yaml())
    assert job_of(JobFile.read(str(tmp_path / "job.yaml"))) == job


@pytest.mark.parametrize(
    "typed",
    [
        PLAIN.replace("0.001", "1e-3"),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        "# a title\n\n---\n" + PLAIN + "\n\n",
    ],
)
def test_a_job_as_people_type_it(tmp_path, typed):
    assert read(tmp_path, typed) == read(tmp_path, PLAIN)


def test_a_count_may_have_an_exponent(tmp_path):
    assert read(tmp_path, PLAIN + "simulation: {events: 1e5}").simulation.events == 100_000
    assert read(tmp_path, PLAIN, "simulation.events=2.5e4").simulation.events == 25_000


def test_a_range_over_a_setting_that_is_null_stays_within_its_ends():
    space = "{models.equivariant.loss_weights.h21: {low: 0.1, high: 0.9}}"
    job = job_of(JobFile.read("cicy3-quick", [f"search={{samples: 6, space: {space}}}"]))
    weights = {each.job.models.equivariant.loss_weights.h21 for each in searched_variants(job)}
    assert (len(weights), min(weights) >= 0.1, max(weights) <= 0.9) == (6, True, True)


def aliases(form):
    """Ten lines, each of which names the one before nine times."""
    lines = (f"a{n + 1}: &a{n + 1} " + form % ", ".join([f"*a{n}"] * 9) for n in range(10))
    return "\n".join(["a0: &a0 {key: 1}", *lines])


def test_set_reaches_nested_keys_lists_and_odd_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = ["seed=7", "models.cnn=null", "models.sum.mean.l2=1e-3", "bounds=[10, 9000]", "bounds.0=20"]
    job = read(tmp_path, PLAIN, *overrides, "data.path=run #2: é=1", "calibration.path=[2024a, b]")
    assert (job.seed, job.models.names, job.models.sum.mean.l2, job.bounds) == (7, ["sum"], 0.001, (20, 9000))
    assert job.data.path == [str(tmp_path / "run #2: é=1")]
    assert job.calibration.path == [str(tmp_path / "2024a"), str(tmp_path / "b")]


@pytest.mark.parametrize(
    ("content", "override", "message"),
    [
        (PLAIN, "sede=1", "unknown key sede; did you mean seed"),
        (PLAIN, "data.pth=x", "unknown key data.pth; did you mean data.path"),
        (PLAIN, "events=5", "did you mean simulation.events"),
        (PLAIN.replace("learning_rate", "learning_rte"), "seed=1", "mean models.cnn.training.learning_rate"),
        (PLAIN, "level=68.3", "level: Input should be less than 1"),
        (PLAIN, "level=nan", "level: "),
        (PLAIN, "seed", "expected KEY=VALUE"),
        (PLAIN, "models.cnn=null", "name at least one"),
        (PLAIN, "reuse=somewhere", "needs calibration.path"),
        (PLAIN, "bounds=[100, 8000]", "reaches outside the bounds"),
        (PLAIN + "problem: muons\n", "seed=1", 'line 6: found duplicate key "problem"'),
        (PLAIN.replace("  cnn", "\tcnn"), "seed=1", "line 3.*spaces, not tabs"),
        ("", "seed=1", "key: value"),
        ("a: !!python/object/apply:os.getcwd []", "seed=1", "line 1.*constructor"),
        ("a: " + "[" * 5000, "seed=1", "nested too deeply"),
        ("#" * 300_000, "seed=1", "larger than"),
        (PLAIN + "  sum:\n", "seed=1", "line 6: sum has no value; give one, or {} for the defaults"),
        (PLAIN + "data: {path: 2024}", "seed=1", "data.path: .* in quotes"),
        (PLAIN.encode() + b"# caf\xe9 au lait", "seed=1", "save the file as UTF-8"),
        (PLAIN + "---\n" + PLAIN, "seed=1", "line 6: found another document"),
        (PLAIN, "bounds.2=1", "--set bounds.2: the job lists no item 2"),
        (PLAIN, "a." * 2000 + "b=1", "over 30 parts"),
        (aliases("[%s]"), "seed=1", "over 20,000 values"),
        (aliases("{<<: [%s]}"), "seed=1", "over 20,000 values"),
        ("a: &a [*a]", "seed=1", "nested too deeply"),
    ],
    ids=count(),
)
def test_a_slip_is_named(tmp_path, content, override, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, override)


NOISE = st.sampled_from(
    [
        *":-[]{},?|>#'\"~é\\\n\t \0",
        *("&a ", "*a", "<<", "---", "1e999", ".nan", "0x", "2024-13-01"),
        *(f" !!{tag} " for tag in ("bool", "int", "float", "timestamp", "omap", "set", "binary")),
    ]
)


@given(
    edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), NOISE), max_size=3),
    value=st.lists(NOISE, max_size=4),
)
@settings(max_examples=400)
def test_a_mistyped_job_is_read_or_refused_but_never_crashes(tmp_path_factory, edits, value):
    text = PLAIN + "bounds: [50, 8000]\ndata: {path: events}\n"
    for where, length, noise in edits:
        start = int(where * len(text))
        text = text[:start] + noise + text[start + length :]
    with suppress(InputError):
        read(tmp_path_factory.getbasetemp(), text, f"calibration.path=a{''.join(value)}").to_yaml()
    with suppress(InputError):
        read(tmp_path_factory.getbasetemp(), PLAIN, f"split={''.join(value)}")
