import html
import re
from dataclasses import replace

import pytest

from dicd_cli import discover, plot
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.run_folder import SCORES
from dicd_cli.io.sheet import EFFECTS, SHARED_PARENTS, SHIFTS, read_sheet
from dicd_cli.report.environments import effect_panels, shift_map
from dicd_cli.report.tables import interval_text
from tests.drawing.runs import EFFECTS_HEADER, SHIFTS_HEADER, Result, linear_run, report_of
from tests.model.mixed import world

pytestmark = pytest.mark.filterwarnings("error")

GRAPH = Graph(
    tuple("abc"),
    (
        Edge(*"ab", 2.0, 0.8, direction="identified", evidence="knowledge"),
        Edge(*"bc", -0.5, 0.3, direction="ambiguous", evidence="score", margin=0.0),
    ),
)
# As a neural network gives it: the weight only repeats the strength.
STRENGTHS_ONLY = Graph(tuple("ab"), (Edge(*"ab", 0.8, 0.8),))


def sections(source, **options):
    """The words of each section, by its id."""
    page = plot(source, format="html", **options).decode()
    found = re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL)
    return {name: " ".join(html.unescape(re.sub("<.*?>", " ", t)).split()) for name, t in found}


def test_the_summary_comes_first_and_tells_of_the_run():
    said = {"notes": ["A note."], "warnings": ["A warning."], "bootstrap": {"fits": 50}}
    page = sections(linear_run(GRAPH, "xy", converged=False, **said))
    assert list(page) == ["summary", "graph", "edges", "shifts", "effects", "run"]
    for text in (
        "1,000 rows in 2 environments",
        "linear model",
        "50 fits",
        "1 identified Prior knowledge sets the direction (1)",
        "1 ambiguous",
        "0 untested",
        "no hidden common cause",
        "did not converge",
        "A warning.",
        "A note.",
    ):
        assert text in page["summary"]


def test_a_result_and_its_folder_give_the_same_bytes(tmp_path):
    run = linear_run(GRAPH, "xy")
    assert plot(run, tmp_path / "page.html") == plot(run.save(tmp_path / "run"), format="html")


def test_a_bare_graph_says_what_it_cannot_tell():
    page = sections(Graph(tuple("ab"), (Edge(*"ab", 1.0),)))
    assert "does not say how sure" in page["summary"]
    assert page["edges"].endswith("Cause Effect a b")
    assert all("from a graph alone" in page[name] for name in ("summary", "shifts", "effects"))


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (linear_run(GRAPH, "x"), "one environment"),
        (linear_run(Graph(("a",), ()), "xy"), "has no edges"),
        (Result(STRENGTHS_ONLY, report_of("xy", "mlp"), {}), "no single coefficient"),
        (Result(Graph(("a",), ()), report_of("xy"), {SCORES: ""}), "has no loadings"),
        (Result(GRAPH, {"settings": 3, "environments": [1], "notes": None}, {}), "no effects.csv"),
    ],
)
def test_absent_effects_have_a_reason(run, reason):
    assert reason in sections(run)["effects"]


def test_the_truth_adds_verdicts_but_none_of_its_numbers():
    truth = Graph(tuple("abc"), (Edge(*"ba", 7.0), Edge(*"ac", 9.0)))
    page = sections(GRAPH, truth=truth)
    assert "right (0), reversed (1), extra (1), missing (1)" in page["summary"]
    assert "a b reversed 2.00 0.80 identified" in page["edges"]
    assert "a c missing Direct effect" in page["edges"]


def test_a_latent_run_shows_shared_parents_in_the_order_of_its_groups(layered):
    graph = layered(("=a", "b", "c"), {1: ("=a", "c"), 2: "b"})
    shares = ",'=a,b,c\n'=a,1,0.25,0.9\nb,0.25,1,\nc,0.9,,1\n"
    run = Result(graph, report_of("xy", "latent"), {SHARED_PARENTS: shares})
    page = sections(run)
    assert "=a c b =a c b 90 25 90 25" in page["shared-parents"]
    assert "model's assumption" in page["summary"]
    assert "has no loadings to compare" in page["shifts"]
    assert "--bootstrap" in sections(replace(run, others={}))["shared-parents"]


def test_the_map_gives_the_kind_and_size_of_each_shift():
    rows = (
        "'=a,NA,9,true,true,false,false,-0.7,9,,0,1,\n"
        "'=a,01,9,true,false,true,true,0,0,0.2,1,0,0\n"
        "'=a,1,9,false,false,false,false,0.1,1,0,1,1,1\n"
        "'=a,tiny,1,false,false,false,false,,,,,,\n"
    )
    found = shift_map(read_sheet((SHIFTS_HEADER + rows).encode(), "the file", SHIFTS))
    (row,) = found.rows
    assert (row.variable, row.shifts, found.environments) == ("=a", 2, ("NA", "01", "1", "tiny"))
    assert [(s.shade, s.symbols) for s in row.squares] == [(2, "↓"), (3, "σβ"), (0, ""), (None, "")]
    assert [cells[1].text for cells in found.largest.rows] == ["01", "NA"]


def test_panels_draw_intervals_to_scale_and_start_with_the_least_invariant():
    rows = "a,b,x,9,2,1,\na,b,y,9,,,\nb,c,x,9,1,0.5,0.001\nb,c,y,9,-1,0.25,0.001\n"
    found = effect_panels(read_sheet((EFFECTS_HEADER + rows).encode(), "the file", EFFECTS), GRAPH)
    first, second = found.panels
    assert (found.tested, found.differing, first.edge.source, first.p) == (1, 1, "b", "0.0010")
    x = first.intervals[0]
    assert (x.high - x.middle) / (x.middle - first.zero) == pytest.approx(0.98, abs=0.01)
    assert [each.text for each in second.intervals] == ["2.0 ± 2.0", "not estimated"]


@pytest.mark.parametrize(
    ("middle", "half_width", "text"),
    [(-0.0003, 0.196, "0.00 ± 0.20"), (-2, 0, "−2.00 ± 0"), (51234.5, 980, "51,234 ± 980")],
)
def test_an_interval_shows_the_digits_that_it_can_vouch_for(middle, half_width, text):
    assert interval_text(middle, half_width) == text


def test_many_environments_are_ranked_and_the_map_says_what_it_leaves_out():
    page = sections(linear_run(GRAPH, [f"s{number}" for number in range(300)]))
    assert "30 of 300 environments" in page["shifts"]
    assert page["effects"].count("Lowest:") == 2


def test_a_large_run_keeps_every_edge_in_a_page_of_modest_size(random_graph):
    run = linear_run(random_graph(1000, 2000), [f"s{number}" for number in range(21)])
    page = plot(run, format="html").decode()
    assert len(page) < 4_000_000
    assert re.search('<section id="edges">.*?</section>', page, re.DOTALL)[0].count("<tr>") == 2001
    assert "60 of 1,000 variables" in page
    assert "of 2,000 edges" in page


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        (SHIFTS, "", "it is empty"),
        (SHIFTS, "variable,environment\na,x\n", "must name 'rows'"),
        (SHIFTS, SHIFTS_HEADER + "a,x,9\n", "line 2 has 3 cells"),
        (SHIFTS, SHIFTS_HEADER + "a,x,9,true,yes,false,false,1,1,,,,\n", "'mean' holds 'yes'"),
        (SHIFTS, SHIFTS_HEADER + "a,x,9,true,true,true,true,big,1,,,,\n", "holds 'big'"),
        (EFFECTS, EFFECTS_HEADER + "a,b,x,9,1,-1,\n", "'standard_error' cannot be negative"),
        (EFFECTS, EFFECTS_HEADER + "a,b,x,9,1,1,\n" * 2, "more than one row for 'a', 'b', 'x'"),
        (SHARED_PARENTS, ",a,b\na,1,0\n", "the same names"),
        (SHARED_PARENTS, ",a,b\na,1,2\nb,2,1\n", "between 0 and 1"),
    ],
)
def test_a_damaged_file_is_refused_by_name(name, text, fault):
    with pytest.raises(InputError, match=f"Cannot read '{name}': .*{fault}"):
        plot(Result(Graph((), ()), {}, {name: text}), format="html")


def test_a_mixed_run_shows_kinds_gaps_and_odds_ratios_and_no_sign_at_a_nominal_end():
    table = world()[0][["site", "a", "y", "n"]].replace({"n": {"p": "<b>"}})
    table.loc[table["site"] == 1, "y"] = None
    table.loc[(table["site"] == 2) & (table.index % 2 == 0), "n"] = "q"
    result = discover(table, "site", root="a")
    page, (logistic, nominal) = sections(result), result.graph.edges
    assert "y binary 0 < 1 400 0.25 1 n nominal <b>, q, r" in page["variables"]
    assert "Odds ratio" in page["edges"] and f"{logistic.odds_ratio:.2f}" in page["edges"]
    assert f"a n {nominal.strength:.2f} identified" in page["edges"]
    assert "positive direct effect (1)" in page["graph"] and "no sign given (1)" in page["graph"]
    assert "↕" in page["shifts"].partition("its mean")[0] and "no one bar" in page["effects"]
