import json
import os
import subprocess
import sys
from html import escape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import render_graph
from dicd_cli.io.run_folder import write_run

ESTIMATE = Graph(tuple("abcde"), (Edge("a", "b", 1.5), Edge("c", "b", -1.0), Edge("a", "d", 0.5)))
SCORE = ("evaluate", "run", "--truth", "truth.csv")

TABLE = """\
5 nodes, 3 true edges, 3 estimated: 1 right, 1 reversed, 0 undirected, 1 extra, 1 missing.

Metric           Graph  Skeleton
SHD                  3         2
TPR              0.333     0.667
FDR              0.667     0.333
Precision        0.333     0.667
F1               0.333     0.667
CPDAG SHD            4
SID                  6
Ancestor AID         5

Missing:
  c -> d

Extra:
  a -> d

Reversed, shown as estimated:
  c -> b
"""


@pytest.fixture(autouse=True)
def inputs(tmp_path):
    write_run(tmp_path / "run", ESTIMATE, {})
    (tmp_path / "truth.csv").write_text("source,target\na,b\nb,c\nc,d\n")


def test_the_default_is_a_plain_table(dicd):
    result = dicd(*SCORE)
    assert (result.exit_code, result.stdout, result.stderr) == (0, TABLE, "")


@pytest.mark.parametrize("format", ["adjacency", "edges", "graphml", "dot", "json"])
def test_any_format_on_stdin(dicd, format):
    text = render_graph(ESTIMATE, format)
    result = dicd("evaluate", "-", "--truth", "truth.csv", "--format", "json", stdin=text)
    found = json.loads(result.stdout)
    assert (found["shd"], found["missing"], found["reversed"]) == (3, [["c", "d"]], [["c", "b"]])


@pytest.mark.parametrize(
    ("flags", "mark"),
    [
        (["run/scores.json"], '"shd": 3'),
        (["scores.md"], "| SHD | 3 | 2 |"),
        (["scores.txt"], TABLE),
        (["scores.json", "--format", "table"], TABLE),
    ],
)
def test_out_takes_the_place_of_stdout(dicd, flags, mark):
    result = dicd(*SCORE, "--quiet", "--out", *flags)
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "")
    assert mark in Path(flags[0]).read_text()


@pytest.mark.parametrize(
    "out", ["truth.csv", "link.csv", "new/../truth.csv", "run/edges.csv", "run/report.json"]
)
def test_out_spares_inputs_and_runs(dicd, out):
    Path("link.csv").symlink_to("truth.csv")
    before = Path(out).resolve().read_bytes()
    result = dicd("evaluate", "run/graph.dot", "--truth", "truth.csv", "--out", out)
    assert result.exit_code == 2
    assert "Choose another --out" in result.stderr
    assert Path(out).resolve().read_bytes() == before


def test_gates(dicd):
    assert dicd(*SCORE, "--max-shd", 3, "--min-f1", 1 / 3).exit_code == 0
    for gate in (["--max-shd", "0"], ["--min-f1", "0.34"]):
        result = dicd(*SCORE, *gate, "--quiet")
        assert (result.exit_code, result.stdout) == (3, TABLE)
        assert " ".join(gate) in result.stderr


@pytest.mark.parametrize(("max_shd", "exit_code"), [("2", 3), ("3", 0)])
def test_a_closed_pipe_does_not_decide_the_exit_code(tmp_path, max_shd, exit_code):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dicd_cli", *SCORE, "--max-shd", max_shd]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(writer)
    assert result.returncode == exit_code
    assert result.stderr == (b"error: SHD is 3, above --max-shd 2.\n" if exit_code else b"")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*SCORE, "--max-shd", "-1"], "from 0 up"),
        ([*SCORE, "--min-f1", "nan"], "from 0 to 1"),
        ([*SCORE, "--out", "run"], "it is a folder"),
        (["evaluate", "absent.csv", "--truth", "truth.csv"], "No such file"),
        (["evaluate", "run", "--truth", "-"], "only the truth has 'z'"),
    ],
)
def test_bad_input_is_one_message(dicd, arguments, cause):
    result = dicd(*arguments, stdin="source,target\na,z\n")
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_edge_lists_with_no_name_in_common_get_a_warning(dicd):
    result = dicd("evaluate", "-", "--truth", "truth.csv", stdin="source,target\nA,B\n")
    assert result.exit_code == 0
    assert "share no name" in result.stderr


def test_latents_are_listed_before_the_edges_that_name_them(dicd):
    Path("truth.csv").write_text("source,target\nvisual,a\nvisual,b\nlatent:2,c\n")
    estimate = "source,target\nlatent:1,a\nlatent:1,b\nlatent:2,latent:1\n"
    arguments = ("evaluate", "-", "--truth", "truth.csv")
    table = dicd(*arguments, stdin=estimate).stdout
    assert "\n2 true latents, 2 estimated: 1 matched.\n" in table
    assert "\nPlaced right     0.667\n" in table
    assert table.endswith(
        "Matched latents, estimated = true:\n  latent:1 = visual\n\n"
        "Missing latents:\n  latent:3, which the truth calls latent:2\n\n"
        "Extra latents:\n  latent:2\n\n"
        "Missing:\n  latent:3 -> c\n\n"
        "Extra:\n  latent:2 -> latent:1\n"
    )
    page = dicd(*arguments, "--format", "markdown", stdin=estimate).stdout
    assert "- `latent:1` = `visual`\n" in page


def test_only_the_table_shortens_long_lists(dicd):
    star = "source,target\n" + "".join(f"a,x{i}\n" for i in range(25))
    arguments = ("evaluate", "-", "--truth", "truth.csv")
    assert "and 5 more" in dicd(*arguments, stdin=star).stdout
    assert dicd(*arguments, "--format", "markdown", stdin=star).stdout.count("`x") == 25


@pytest.mark.parametrize("name", ["<script>", "[red]", "`a``", "*a*|_b_", "x\x1b[2J\n# y"])
def test_names_stay_text(dicd, name):
    ring = render_graph(Graph((name, "a"), (Edge("a", name), Edge(name, name))), "edges")
    shown = name.replace("\x1b", "\\x1b").replace("\n", "\\n")
    arguments = ("evaluate", "-", "--truth", "truth.csv")
    assert f"  a -> {shown}\n" in dicd(*arguments, stdin=ring).stdout
    page = MarkdownIt().render(dicd(*arguments, "--format", "markdown", stdin=ring).stdout)
    assert f"<code>a</code> -&gt; <code>{escape(shown)}</code>" in page
    assert "<script>" not in page
