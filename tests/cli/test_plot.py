import os
import subprocess
import sys
from pathlib import Path

import pytest

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.loading import load_graph
from dicd_cli.io.run_folder import write_run

EDGES = "source,target\na,b\nb,c\n"
GRAPH = Graph(tuple("abc"), (Edge(*"ab", -2.0, 0.7), Edge(*"cb", 0.5, 0.2)))


def test_a_run_folder_is_drawn_against_the_truth(dicd):
    write_run("run", GRAPH, {})
    Path("truth.csv").write_text(EDGES)
    result = dicd("plot", "run", "--truth", "truth.csv", "--out", "run/g.svg", "--title", "Trial")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Wrote 'run/g.svg'.\n")
    picture = Path("run/g.svg").read_text()
    assert all(f">{text}<" in picture for text in ("Trial", "reversed (1)", "Strength"))


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ((), b"<?xml"),
        (("--format", "png"), b"\x89PNG"),
        (("--format", "dot", "--out", "-"), b"digraph"),
    ],
)
def test_stdin_to_stdout(dicd, flags, start):
    result = dicd("plot", "-", *flags, stdin=EDGES)
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout_bytes.startswith(start)


@pytest.mark.parametrize("flags", [("--out", "g.PDF"), ("--out", "g", "--format", "pdf")])
def test_the_suffix_or_the_flag_decides_the_format(dicd, flags):
    assert dicd("plot", "-", *flags, stdin=EDGES).exit_code == 0
    assert Path(flags[1]).read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--out", "g.jpg"), "'.svg', '.png', '.pdf', '.dot'"),
        (("--out", "g.png", "--format", "svg"), "disagrees"),
        (("--out", "g.dot", "--kind", "matrix"), "DOT cannot hold a matrix"),
        (("--image-shape", "8"), "--image-shape cannot be '8'"),
        (("--image-shape", "8x8", "--truth", "t.csv"), "Drop it or --truth"),
        (("--image-shape", "8x8", "--kind", "graph"), "Drop it or --kind"),
        (("--image-shape", "8x8", "--out", "g.dot"), "DOT cannot hold an image"),
        (("--out", ".", "--format", "svg"), "it is a folder"),
    ],
)
def test_flags_are_checked_before_the_graph_is_read(dicd, flags, message):
    result = dicd("plot", "absent.csv", *flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(Path().iterdir())


def test_a_failure_leaves_the_earlier_picture(dicd):
    Path("g.svg").write_text("earlier")
    assert dicd("plot", "absent.csv", "--out", "g.svg").exit_code == 2
    assert Path("g.svg").read_text() == "earlier"


def test_inputs_and_a_runs_files_are_never_overwritten(dicd):
    write_run("run", GRAPH, {})
    Path("truth.dot").write_text("digraph { a -> b -> c }")
    for out, reason in (("run/graph.dot", "run's own files"), ("truth.dot", "the inputs")):
        result = dicd("plot", "run", "--truth", "truth.dot", "--out", out)
        assert result.exit_code == 2
        assert reason in result.stderr
    assert load_graph("run") == GRAPH
    assert Path("truth.dot").read_text() == "digraph { a -> b -> c }"


def test_a_large_graph_becomes_a_matrix_with_a_note(dicd):
    chain = "source,target\n" + "".join(f"x{n},x{n + 1}\n" for n in range(300))
    result = dicd("plot", "-", stdin=chain)
    assert "note: Drew a matrix, since 301 nodes and 300 edges" in result.stderr
    assert ">Cause" in result.stdout
    assert dicd("plot", "-", "--quiet", stdin=chain).stderr == ""


def test_characters_beyond_the_font_get_one_warning_except_in_svg(dicd):
    edges = "source,target\n温度,größe\n"
    warning = dicd("plot", "-", "--out", "g.png", "--quiet", stdin=edges).stderr
    assert warning.startswith("warning: The built-in font lacks characters of '温度', which")
    assert warning.count("\n") == 1
    assert dicd("plot", "-", "--out", "g.svg", "--quiet", stdin=edges).stderr == ""


def test_an_image_needs_latents(dicd):
    result = dicd("plot", "-", "--image-shape", "1x3", stdin=EDGES)
    assert result.exit_code == 2
    assert "--model latent" in result.stderr


def test_an_image_says_what_it_assumed_and_what_it_left_out(dicd):
    columns = ("$label^$", "px1", "px2", "px3")
    write_run("run", Graph((*columns, "latent:1"), tuple(Edge("latent:1", c) for c in columns)), {})
    result = dicd("plot", "run", "--image-shape", "2x2")
    assert result.exit_code == 0
    for said in (result.stderr, result.stdout):
        assert "Counted the pixels from 0" in said
        assert "'$label^$'" in said


def test_a_terminal_is_not_sent_a_picture():
    screen, terminal = os.openpty()
    with os.fdopen(screen), os.fdopen(terminal) as stdout:
        command = [sys.executable, "-m", "dicd_cli", "plot", "absent.csv"]
        result = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    assert "--out graph.svg" in result.stderr


def test_a_page_goes_to_a_file_or_to_stdout(dicd):
    write_run("run", GRAPH, {"warnings": ["Mind the gap."]})
    assert dicd("plot", "run", "--out", "run/report.html", "--title", "Trial").exit_code == 0
    page = Path("run/report.html").read_text()
    assert page.startswith("<!DOCTYPE html>")
    assert page.count(">Trial<") == 2, "the tab and the heading, but not the picture"
    assert "Mind the gap." in page
    assert "from a graph alone" in dicd("plot", "-", "--format", "html", stdin=EDGES).stdout


def test_a_damaged_table_stops_the_page_but_not_the_picture(dicd):
    write_run("run", GRAPH, {}, {"shifts.csv": b"variable,site\na,x\n"})
    result = dicd("plot", "run", "--out", "report.html")
    assert result.exit_code == 2
    assert "Cannot read 'run/shifts.csv'" in result.stderr
    assert not Path("report.html").exists()
    assert dicd("plot", "run", "--out", "g.svg").exit_code == 0


def test_min_strength_cuts_a_finished_graph_and_the_page_says_so(dicd):
    edges = "source,target,weight,strength\na,b,2,0.8\nb,c,1,0.1\n"
    result = dicd("plot", "-", "--format", "dot", "--min-strength", "0.3", stdin=edges)
    assert '"a" -> "b"' in result.stdout and '"b" -> "c"' not in result.stdout
    assert "left out 1 of 2 edges" in result.stderr
    page = dicd("plot", "-", "--format", "html", "--min-strength", "0.3", stdin=edges).stdout
    assert "1 edge among 3 variables" in page and "a strength under 0.3" in page


def test_a_matrix_whose_row_is_the_effect_can_be_transposed(dicd):
    Path("truth.csv").write_text("source,target\na,b\nb,c\n")
    matrix = ",a,b,c\na,0,0,0\nb,1,0,0\nc,0,1,0\n"
    command = ("plot", "-", "--truth", "truth.csv", "--format", "dot")
    assert "--transpose graph" in dicd(*command, stdin=matrix).stderr
    assert "right (2)" in dicd(*command, "--transpose", "graph", stdin=matrix).stdout
