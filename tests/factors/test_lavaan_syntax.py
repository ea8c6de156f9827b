from pathlib import Path

import pytest

from benchmarks.questionnaires import questionnaire
from dicd_cli import Edge, Graph, InputError, discover, evaluate, evaluate_on_data, load_graph
from dicd_cli.graph.factors import r_name
from dicd_cli.io.graphs import parse_graph, render_graph

MODEL = "f =~ a0 + a1 + a2\ng =~ b0 + b1 + b2\n"


def edges(text):
    graph = parse_graph(text if isinstance(text, bytes) else text.encode(), "the file")
    joints = {True: ">", False: "~"}
    return {f"{x.source}{joints[x.directed]}{x.target}".replace("latent:", "") for x in graph.edges}


@pytest.mark.parametrize(
    "text",
    [
        "f=~a0+a1+a2;g=~b0+b1+b2",
        "# two scales, it's said\n\n  f =~ a0 +\n\ta1  ! why, though\n + a2\ng = ~ b0 + b1 + b2",
        "f\t=~\tNA*a0 + l1*a1 + start(0.7)*a2\nf ~~ 1*f\ng =~ 1*b0 + b1\ng =~ b2\ng ~~ g\nf ~~ g",
        MODEL + "a0 ~ 1\nf ~ 0*1\nf =~ 0*b0\nd := l1 * 2\n",
        f"library(lavaan)\nd <- read.csv('a.csv', sep = ';')\nm <- '\n# one\n{MODEL}'\ncfa(m, d)",
        f'model = "{MODEL}"',
        b"\xef\xbb\xbf" + MODEL.replace("\n", "\r\n").encode(),
    ],
)
def test_a_model_as_people_write_it(text):
    assert edges(text) == {"f>a0", "f>a1", "f>a2", "g>b0", "g>b1", "g>b2", "f~g"}


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("f ~~ 0*g", set()),
        ("h =~ f + g", {"h>f", "h>g"}),
        ("g ~ f + age + sex", {"f>g", "age>g", "sex>g", "age~sex"}),
        ("f + g ~ age\na0 ~~ b0", {"age>f", "age>g", "f~g", "a0~b0"}),
    ],
)
def test_what_correlates_is_what_would_in_lavaan(more, expected):
    assert edges(MODEL + more) - edges(MODEL + "f ~~ 0*g") == expected


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("h =~ k*c0 + k*c1", "must be equal"),
        ("h =~ 1*c0 + 1*c1", "fixed at 1"),
        ("h =~ c0 + 1*c1", "beside the first loading"),
        ("f ~~ 1*f", "beside the first loading"),
        ("a0 ~~ 0*a0", "fixed at 0"),
        ("f ~~ 0.3*g", "fixed at 0.3"),
        ("h =~ c(1, NA)*c0 + c1", "the modifier"),
        ("a0 | t1", "the operator |"),
        ("h <~ a0 + a1", "the operator <~"),
        ("h =~ my item + c1", "is no formula"),
        ("h =~ c0 +", "is no formula"),
        ("group: 1", "is no formula"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(more, cause):
    with pytest.raises(InputError, match=cause):
        edges(MODEL + more)


def test_a_script_with_two_models_is_refused():
    with pytest.raises(InputError, match="several models"):
        edges(f"one <- '{MODEL}'\ntwo <- '{MODEL}'")


@pytest.mark.parametrize("header", ["a~1,b", "a~1;b", "a~1\tb"])
def test_a_matrix_with_a_tilde_in_a_name_is_no_model(header):
    mark = header[3]
    assert edges(f"{header}\n0{mark}1\n0{mark}0\n") == {"a~1>b"}


def test_awkward_names_are_written_as_r_has_them_and_read_back():
    items = ("my item", "my.item", "3x", "größe", 'a "b" #c\n=~', "if", "latent_1", "f")
    latents = ("latent:1", "latent:f")
    pairs = [(latents[place % 2], name) for place, name in enumerate(items)]
    graph = Graph(items + latents, tuple(Edge(*pair) for pair in pairs))
    text = render_graph(graph, "lavaan")
    assert "latent_1.1 =~ my.item.1 + X3x + a..b...c... + latent_1\n" in text
    found = parse_graph(text.encode(), "the file")
    assert set(found.edges) == set(graph.edges) and set(found.nodes) == set(graph.nodes)
    assert [r_name(x) for x in ("_a", ".1", "NA", "é-1")] == ["X_a", "X.1", "NA.", "é.1"]


def test_the_strongest_positive_child_is_written_first():
    weights = {"a": -0.9, "b": 0.2, "c": 0.7, "d": 0.5}
    graph = Graph((*weights, "latent:f"), tuple(Edge("latent:f", *x) for x in weights.items()))
    assert render_graph(graph, "lavaan") == "f =~ c + a + b + d\n"


def test_a_graph_without_latents_is_written_as_regressions():
    graph = Graph(("a", "b", "c", "d"), (Edge("a", "c"), Edge("b", "c"), Edge("a", "d")))
    assert (text := render_graph(graph, "lavaan")) == "c ~ a + b\nd ~ a\n"
    assert edges(text) == {"a>c", "b>c", "a>d"}


def test_a_model_names_the_latents_of_a_run_and_serves_every_command(dicd):
    table = questionnaire(0, rows=600, each=3).rename(columns={"a0": "item 0"})
    table.to_csv("data.csv", index=False)
    Path("m.lav").write_text("calm =~ item.0 + a1 + a2\nbold =~ b0 + b1\nodd =~ b2 + c0 + a1\n")
    run = dicd(
        "discover",
        "data.csv",
        "--env-col",
        "site",
        "--model",
        "latent",
        "--names",
        "m.lav",
        "--format",
        "lavaan",
        "--out",
        "run",
    )
    formulas = dict(line.split(" =~ ") for line in run.stdout.splitlines()[1:])
    assert list(formulas) == ["calm", "bold", "latent_3", "latent_4"]
    assert sorted(formulas["calm"].split(" + ")) == ["a1", "a2", "item.0"]
    assert "most of the columns of 'latent:odd'" in run.stderr
    assert (
        run.stdout == Path("run/model.lav").read_text()
        and evaluate("run", "run/model.lav").shd == 0
    )

    Path("m.lav").write_text(
        "calm =~ item.0 + a1 + a2\nbold =~ b0 + b1 + b2\nodd =~ c0 + c1 + c2\n"
    )
    shown = dicd("evaluate", "m.lav", "--data", "data.csv", "--env-col", "site").stdout
    assert "fits well" in shown and "latent:calm  item 0" in shown
    assert evaluate_on_data(load_graph("m.lav"), table, "site").unexplained == ()
    assert evaluate("m.lav", "m.lav").notes == ("Not compared: the model's 6 correlations.",)
    assert "Not drawn: the model's 3 correlations" in dicd("plot", "m.lav").stderr


def test_names_from_a_model_of_other_columns_are_refused(tmp_path):
    (path := tmp_path / "m.lav").write_text("f =~ x + y + z")
    with pytest.raises(InputError, match="no latent above any"):
        discover(questionnaire(0), "site", model="latent", names=path)
