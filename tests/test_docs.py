"""The docs are true: their marked examples run beside the demo's files, and their links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from tests.command_reference import PAGE, reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```(bash|python)\n# example\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "demo"
    with cdk_dask.connect():
        result = CliRunner().invoke(main, ["demo", str(folder)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        yield folder, result.stdout


def test_the_demo_prints_its_measures_and_says_that_it_is_synthetic(demo):
    folder, printed = demo
    assert float(re.search(r"MAP by image +([\d.]+)%", printed)[1]) > 80
    assert "synthetic" in printed and "run 6" in (folder / "report.html").read_text().lower()


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        else:
            run_commands(code)


def run_commands(code):
    """Plain `cdk-dask` lines run in this process, which saves starting each."""
    lines = [words for line in code.replace("\\\n", " ").splitlines() if (words := shlex.split(line, True))]
    if any(words[0] != "cdk-dask" for words in lines) or re.search(r"[|>$*]", code):
        subprocess.run(["bash", "-euc", code], check=True)
        return
    for words in lines:
        result = CliRunner().invoke(main, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists() and (not heading or heading in anchors(target)), f"{name}#{heading}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_references_are_complete():
    assert PAGE.read_text() == reference(), "run: python -m tests.command_reference"
    python, readme = (ROOT / "docs/python.md").read_text(), PAGES[0].read_text()
    assert [name for name in cdk_dask.__all__ if f"`{name}" not in python] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
