import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from benchmarks import pages
from benchmarks.__main__ import PUBLIC, SIMULATED
from benchmarks.tables import markdown_lines
from dicd_cli.cli.app import app
from scripts import cohort, greenhouse, reference, survey

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = typer.main.get_command(app).commands


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Run a line as a reader would in a clone, and give the lines of both streams."""
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)

    def run(line):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], capture_output=True, encoding="utf-8"
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return done.stderr + done.stdout

    return run


def test_the_readme_runs_and_shows_its_own_picture(shell):
    for line in re.findall(r"^    (dicd .*)", read("README.md"), re.MULTILINE):
        shell(line)
    words = re.compile(r">([^<]+)</text>")
    drawn = words.findall(Path("graph.svg").read_text(encoding="utf-8"))
    assert drawn
    assert drawn == words.findall(read("docs/sample-graph.svg"))


def test_the_worked_example_prints_what_it_shows(shell):
    transcript = "".join(re.findall(r"```console\n(.*?)```", read("docs/guide.md"), re.DOTALL))
    steps = [step.split("\n", 1) for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]]
    assert steps
    for line, shown in steps:
        printed = " ".join(shell(line).split())
        for stretch in shown.split("…"):
            assert " ".join(stretch.split()) in printed


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_python_examples_run(page, shell, capsys):
    for code in re.findall(r"```python\n(.*?)```", read(page), re.DOTALL):
        exec(code, {})
    assert capsys.readouterr().out


def test_the_generated_files_are_current():
    assert read("docs/reference.md") == reference.page(), "Run `make docs`."
    scripts = {"greenhouse": greenhouse.table, "cohort": cohort.table, "cohort_truth": cohort.truth}
    scripts["greenhouse_later"] = lambda: greenhouse.table(later=True)
    scripts["cohort_later"] = lambda: cohort.table(later=True)
    for name, table in (scripts | {"survey": survey.table}).items():
        assert read(f"sample_data/{name}.csv") == table().to_csv(index=False, lineterminator="\n")


def test_each_table_of_figures_has_the_header_that_its_part_gives(tmp_path):
    tables = re.findall(r"^<!-- (.*) -->\n(.*)", read(pages.PAGE), re.MULTILINE)
    assert tables
    for part, header in tables:
        rows = PUBLIC[part](tmp_path) if part in PUBLIC else SIMULATED[part]()
        assert header == markdown_lines([next(rows)])[0]


def test_the_benchmarks_page_names_every_part():
    named = re.findall(r"(?:`|<!-- )([a-z-]+)(?:`| -->)", read(pages.PAGE))
    assert {*SIMULATED, *PUBLIC} <= set(named)


def test_a_part_replaces_its_own_table_and_nothing_else():
    page = "<!-- a -->\n| 1 |\n| 2 |\n\n<!-- a-b -->\n| 3 |\n"
    assert pages.with_table(page, "a", "| 4 |\n") == "<!-- a -->\n| 4 |\n\n<!-- a-b -->\n| 3 |\n"
    assert pages.with_table(page, "not-shown", "| 4 |\n") == page


@pytest.mark.parametrize("name", COMMANDS)
def test_help_explains_every_flag_and_gives_an_example(name, dicd):
    assert [each.name for each in COMMANDS[name].params if not each.help] == []
    assert f"Example: dicd {name}" in dicd(name, "--help").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
