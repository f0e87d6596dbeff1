"""The reference pages name exactly the commands, options, names and limits that exist."""

import pkgutil
import re
from pathlib import Path

import pytest
import typer

from qmlcp.cli.main import app
from qmlcp.service.app import Upload
from qmlcp.service.limits import Limits

COMMANDS = typer.main.get_command(app).commands


def section(page, title):
    text = (Path(__file__).parent.parent / "docs" / page).read_text()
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
