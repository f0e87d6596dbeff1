"""The reference pages name exactly the commands, options, names and limits that exist."""

import pkgutil
import re
from pathlib import Path

import pytest
import typer

import qmlcp
from qmlcp.cli.main import app
from qmlcp.service.app import Upload
from qmlcp.service.limits import Limits

ROOT = Path(__file__).parent.parent
COMMANDS = typer.main.get_command(app).commands


def section(page, title):
    text = (ROOT / "docs" / page).read_text()
    return text.split(f"# {title}\n")[1].split("\n## ")[0]


def rows(page, title):
    """The first two cells of each row that starts with code."""
    return dict(re.findall(r"^\| (`.*?) \| (.*?) \|", section(page, title), re.MULTILINE))


def names(cells):
    return set(re.findall(r"`(.*?)`", " ".join(cells)))


def test_every_command_is_listed():
    assert {name.split()[1] for name in names(rows("commands.md", "Commands"))} == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_options_are_listed(command):
    file_options = section("commands.md", "Options").partition("|")[0]
    listed = rows("commands.md", "Options")[f"`{command}`"].replace("file options", file_options)
    options = {name for each in COMMANDS[command].params for name in each.opts if name[:2] == "--"}
    assert names([listed]) == options


def test_the_examples_use_commands_and_options_that_exist():
    text = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    shell = "".join(re.findall(r"^```(?:ba)?sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    examples = re.findall(r"^qmlcp ([a-z]+)([^#\n]*)", shell, re.MULTILINE)
    assert examples
    for command, rest in examples:
        known = {name for each in COMMANDS[command].params for name in each.opts}
        assert set(re.findall(r" (--?[a-z][\w-]*)", rest)) <= known, command + rest


def test_the_version_is_shown(cli):
    assert cli("--version").out == f"qmlcp {qmlcp.__version__}\n"


@pytest.mark.parametrize("module", ["qmlcp", "qmlcp.simulation", "qmlcp.hardware"])
def test_a_modules_names_are_listed(module):
    assert names(rows("api.md", f"`{module}`")) == set(pkgutil.resolve_name(module).__all__)


@pytest.mark.parametrize("name", sorted(names(rows("api.md", "Other modules"))))
def test_a_listed_name_exists_and_is_documented(name):
    assert pkgutil.resolve_name(name).__doc__


def test_the_services_fields_and_limits_are_listed():
    assert names(rows("service.md", "Fields")) == set(Upload.model_fields)
    stated = rows("service.md", "Limits").items()
    assert {name.strip("`"): int(value.replace(",", "")) for name, value in stated} == dict(
        Limits()
    )
