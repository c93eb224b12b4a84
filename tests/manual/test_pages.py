"""The manual's text names only options, settings and pages that exist."""

import re

import typer

from calibray.cli.main import app
from calibray.runs.jobs import JobFile
from calibray.studies.loading import job_of


def test_every_command_has_real_options_and_settings(page, root, monkeypatch):
    monkeypatch.syspath_prepend(root)
    for words in page.commands:
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        given = command.make_context("calibray", words).params
        job = given.get("job", "")
        if job and (not job.endswith(".yaml") or (root / job).exists()):
            # A bucket's address would be looked up on the network.
            overrides = [re.sub(r"\w+://", "/", each) for each in given["overrides"] or ()]
            job_of(JobFile.read(str(root / job) if job.endswith(".yaml") else job, overrides))


def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.text):
        file = page.file.parent / target if target else page.file
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in anchors, target


def test_the_page_on_tables_has_every_option_of_their_commands(manual):
    commands = typer.main.get_command(app).commands
    for name in ("calibrate", "diagnose", "intervals"):
        options = {option for each in commands[name].params for option in each.opts if option[0] == "-"}
        assert options - set(re.findall(r"--[a-z-]+", manual["calibrating"].text)) == set(), name


def test_the_readme_lists_every_page(manual, root):
    pages = {f"docs/{file.name}" for file in root.glob("docs/*.md")}
    assert pages - set(re.findall(r"\]\((docs/[\w-]+\.md)\)", manual["README"].text)) == set()
