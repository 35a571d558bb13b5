"""Runs the code in the README, the docs and the examples."""

import ast
import inspect
import re
import runpy
import shlex
import sys
import textwrap
from pathlib import Path

import click
import pytest

import planrl
from planrl import planning
from planrl.commands import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def with_blocks(language):
    return [pytest.param(page, id=page.name) for page in PAGES if blocks(page, language)]


@pytest.mark.parametrize("page", with_blocks("python"))
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    assert "planrl" in runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("page", with_blocks("sh"))
def test_a_pages_commands_have_only_options_that_exist(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:\bplanrl|cli\.py) ([a-z].*)", text):
        name, *arguments = shlex.split(line, comments=True)
        command = main.get_command(click.Context(main), name)
        assert command, line
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_the_references_leave_nothing_out():
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    options = {flag for command in commands for option in command.params for flag in option.opts}
    documented = set(re.findall(r"`(--[a-z-]+)`", (ROOT / "docs/commands.md").read_text("utf-8")))
    assert {flag for flag in options if flag.startswith("--")} == documented
    named = set(re.findall(r"`(\w+)", (ROOT / "docs/python.md").read_text("utf-8")))
    assert {name for name in planrl.__all__ if getattr(planrl, name)} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#\s]+)[)#]", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("taxi", r"mean_return=(7\.[7-9]|8\.[01])"),
        ("office", r"\[15, 29, 29, 30\]"),
        ("doorkey", r"8x8: (9[5-9]|100)%.*\n16x16: (9[5-9]|100)%"),
        ("rooms", r"(9[5-9]|100)% of trips arrive"),
    ],
)
@pytest.mark.slow
def test_an_example_learns_its_task(name, expected, capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "examples" / name), *sys.path])
    runpy.run_path(str(ROOT / "examples" / name / f"{name}.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.search(expected, printed)
    assert "merges states" not in printed


def public_callables():
    """Return the exports, and the methods that users call on PlanQ and HSMQ."""
    found = {name: getattr(planrl, name) for name in planrl.__all__}
    for name in ("Text", "read", "ground", "make_planner", "Budget"):
        found[f"planning.{name}"] = getattr(planning, name)
    for name in ("learn", "values", "plan", "costs", "report", "domain", "transfer"):
        found[f"PlanQ.{name}"] = getattr(planrl.PlanQ, name)
    return found


def test_every_public_name_documents_its_arguments_and_has_an_example():
    faults = []
    for name, public in public_callables().items():
        text = inspect.getdoc(public) or ""
        if isinstance(public, type) and issubclass(public, Exception):
            faults += [name] * (not public.__doc__)
            continue
        arguments = inspect.signature(getattr(public, "py_func", public)).parameters.keys()
        faults += [f"{name}: {a}" for a in arguments - {"self"} if not re.search(rf"\b{a}\b", text)]
        example = textwrap.dedent(text.partition("Example:\n")[2]).replace("`", "")
        faults += [f"{name}: no example"] * (not ast.parse(example).body)
    assert not faults, "; ".join(faults)
