import html
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from dicd_cli import discover, plot, root_cause
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.run_folder import SCORES
from dicd_cli.io.sheet import EFFECTS, SHARED_PARENTS, SHIFTS
from dicd_cli.report import edges
from dicd_cli.report.prose import remark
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


ROOT = Path(__file__).parents[2]


def plain(markup):
    markup = re.sub("</?(bdi|b|a)( .*?)?>", "", markup)
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


def sections(source, **options):
    """The words of each section by its id, and as "settings" those that are folded away."""
    page = plot(source, format="html", **options).decode()
    found = dict(re.findall(r'<section id="(.*?)">(.*?)</section>', page, re.DOTALL))
    if "data" in found:
        found["data"], found["settings"] = found["data"].split('<details id="settings">')
    return {name: plain(markup) for name, markup in found.items()}


def figures(source):
    page = plot(source, format="html").decode()
    return json.loads(re.search('id="figures">(.*?)</script>', page)[1])


def title(source, **options):
    return plain(re.search("<h1>(.*)</h1>", plot(source, format="html", **options).decode())[1])


def test_the_findings_come_first_and_say_what_is_decided_and_what_is_not():
    decided = Edge(*"cd", -3.0, 0.6, direction="identified", evidence="score", margin=30.0)
    graph = Graph(tuple("abcde"), (*GRAPH.edges, decided))
    asked = [{"variable": "b", "neighbours": ["c"], "arrows": 1}]
    said = {"notes": ["A note."], "warnings": ["A warning."]}
    page = sections(linear_run(graph, "xy", directions={"cut": 7.25, "questions": asked}, **said))
    assert next(iter(page)) == "findings"
    known, unknown = page["findings"].split("What the data do not decide")
    for text in ("From 1,000 rows", "2 groups", "The direction of 1 of 3 edges", "c lowers d"):
        assert text in known
    assert "a raises b (direction given beforehand)" in known
    for text in ("fits about as well: b – c", "whether c comes before b", "No edge was found at e"):
        assert text in unknown
    assert unknown.endswith("Warnings A warning.") and "A note." in page["data"]
    assert " ".join(page.values()).count("no hidden common cause") == 1
    assert "The cut-off is 7.25" in page["edges"] and "A negative margin means" in page["edges"]


def test_a_fit_that_did_not_converge_says_so():
    assert "did not converge" in sections(linear_run(GRAPH, "xy", converged=False))["findings"]


def test_the_title_names_the_data():
    assert title(linear_run(GRAPH, "xy", source="trial.csv")) == "Causal graph of trial.csv"
    result = discover(ROOT / "sample_data/data.csv", "site")
    assert title(result) == "Causal graph of sample_data/data.csv"
    assert title(GRAPH) == "Causal graph of a, b, c"
    assert title(GRAPH, title="Mine") == "Mine"


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("Skew in 'a'. Add --transform a=log", "Skew in a."),
        ("There are few rows: narrow the table with --columns.", "There are few rows."),
        ("They differ. A run's effects.csv has each. So it goes.", "They differ. So it goes."),
        ("A weight is direct. `dicd effect` gives the total.", "A weight is direct."),
        ("--time-limit stopped the fit.", "The time limit stopped the fit."),
        ("--cluster changed nothing. So be it.", ""),
        ("No --env-col was given, so it is.", "No column was named as the environment, so it is."),
        ("Only --latents gives a parent.", "Only the stated number of latents gives a parent."),
        ("They drift. To allow for that, add --lags auto", "They drift."),
        ("Skew in 'kids' age', 'b'.", "Skew in kids' age, b."),
        ("Left out '--x. Y', 'a.csv' and 'it's'. Add --z", "Left out --x. Y, a.csv and it's."),
        ("The sites' 'a->b' is the run's.", "The sites' a → b is the run's."),
        ("Of '<b>' & <i>.", "Of <b> & <i>."),
    ],
)
def test_a_note_loses_its_advice_but_neither_its_fact_nor_a_name(message, text):
    assert plain(remark(message, known=["kids' age"]).text) == text
    assert remark(message, is_warning=True).text


@pytest.mark.parametrize(
    "options",
    [
        {"data": "greenhouse.csv", "env_col": "house"},
        {"data": "greenhouse.csv", "env_col": "house", "na": -999, "transform": "rank", "thin": 2},
        {"data": "latent.parquet", "model": "latent", "latents": 2, "bootstrap": 2},
        {"data": "survey.csv", "env_col": "region", "model": "latent"},
    ],
)
def test_flags_and_file_names_stand_only_in_the_folded_advice(options):
    result = discover(**options | {"data": ROOT / "sample_data" / options["data"]})
    page = sections(result)
    folded = page.pop("settings")
    assert all(each in folded for each in result.warnings if "--" in each)
    assert not re.search(r"--\w|\.csv|`", " ".join(page.values()))
    assert page["findings"].count(" doubt on these findings") == bool(result.warnings)


def test_a_latent_run_has_its_fit_and_signs_and_says_what_a_latent_is():
    result = discover(ROOT / "sample_data/survey.csv", "region", model="latent")
    page, fit = sections(result), result.report["measurement"]["fit"]
    for text in ("A latent is something that was not measured", "fits well", "calm4 (reversed)"):
        assert text in page["findings"]
    assert f"SRMR {fit['srmr']:.3f} 0.08 or less" in page["fit"]
    assert re.search(r"calm4 −0\.\d+ −0\.\d+ to −0\.\d+", page["edges"])
    assert "Reliability" in page["latents"] and "south: warm2" in page["shifts"]
    assert not re.search("identified|untested|Margin|Direct effect", " ".join(page.values()))


def test_a_latent_run_of_the_first_release_shows_the_signs_that_it_lists():
    page = sections(ROOT / "tests/released/format_1_latent")
    assert "latent:1 x3 negative" in page["edges"] and "latent:1 x2 positive" in page["edges"]
    assert "negative direct effect (2)" in page["graph"]
    assert "no test of how well" in page["findings"] and not {"shifts", "effects"} & set(page)


def test_a_network_run_speaks_only_of_what_it_can_tell():
    graph = Graph(tuple("ab"), (replace(STRENGTHS_ONLY.edges[0], direction="untested"),))
    run = Result(graph, report_of("xy", "mlp", directions={"cut": None}), {})
    page = sections(run)
    assert "gives it no sign" in page["findings"] and "no test of direction" in page["findings"]
    assert not re.search("identified|ambiguous|assumes|Margin|Direct eff", " ".join(page.values()))


def test_a_result_and_its_folder_give_the_same_bytes(tmp_path):
    run = linear_run(GRAPH, "xy")
    assert plot(run, tmp_path / "page.html") == plot(run.save(tmp_path / "run"), format="html")


def test_a_bare_graph_says_what_it_cannot_tell():
    page = sections(Graph(tuple("ab"), (Edge(*"ab", 1.0),)))
    assert list(page) == ["findings", "graph", "edges"]
    assert "does not say how sure" in page["findings"] and "a graph alone" in page["findings"]
    assert page["edges"].endswith("Cause Effect a b")


@pytest.mark.parametrize(
    "run",
    [
        linear_run(GRAPH, "x"),
        linear_run(Graph(("a",), ()), "xy"),
        Result(Graph((), ()), {}, {}),
        Result(STRENGTHS_ONLY, report_of("xy", "mlp"), {}),
        Result(Graph(("a",), ()), report_of("xy"), {SCORES: ""}),
    ],
)
def test_no_section_is_empty(run):
    page = sections(run)
    assert "effects" not in page and ("edges" in page) == bool(run.graph.edges)


@pytest.mark.parametrize("odd", [3, None, "text", [1, [2], {"a": None}], {"a": [1], "fit": 2}])
def test_an_edited_report_still_gives_a_page(odd, layered):
    inner = {
        "directions": ("cut", "assumes", "misfits", "interventions", "questions"),
        "measurement": ("fit", "omega", "correlations", "means"),
        "fit": ("falling_children", "doubts", "conventions", "image"),
        "knowledge": ("targeted",),
        "bootstrap": ("fits", "absent_edges"),
    }
    outer = ("settings", "environments", "notes", "note_records", "source", "variables", *inner)
    nested = {key: dict.fromkeys(own, odd) for key, own in inner.items()}
    for report in (nested, dict.fromkeys(outer, odd)):
        for graph in (GRAPH, layered("ab", {1: "ab"})):
            assert "The graph has" in sections(Result(graph, report, {}))["findings"]


def test_the_truth_adds_verdicts_but_none_of_its_numbers():
    truth = Graph(tuple("abc"), (Edge(*"ba", 7.0), Edge(*"ac", 9.0)))
    page = sections(GRAPH, truth=truth)
    assert "right (0), reversed (1), extra (1), missing (1)" in page["findings"]
    assert "a b reversed identified the direction was given beforehand 2.00 0.80" in page["edges"]
    assert "a c missing Direct effect" in page["edges"]


def test_a_latent_run_shows_shared_parents_in_the_order_of_its_groups(layered):
    graph = layered(("=a", "b", "c"), {1: ("=a", "c"), 2: "b"})
    shares = ",'=a,b,c\n'=a,1,0.25,0.9\nb,0.25,1,\nc,0.9,,1\n"
    run = Result(graph, report_of("xy", "latent"), {SHARED_PARENTS: shares})
    page = sections(run)
    assert "=a c b =a c b 90 25 90 25" in page["shared-parents"]
    assert "because the model assumes so" in page["findings"]
    assert "shared-parents" not in sections(replace(run, others={}))


def test_shifts_read_by_environment_and_by_variable():
    rows = (
        "'=a,NA,9,true,true,false,false,-0.7,9,,0,1,\n"
        "'=a,01,9,true,false,true,true,0,0,0.2,1,0,0\n"
        "'=a,1,9,false,false,false,false,0.1,1,0,1,1,1\n"
        "'=a,tiny,1,false,false,false,false,,,,,,\n"
        "b,NA,9,true,false,true,false,0,2,,1,0,\n"
    )
    run = Result(Graph(("=a", "b"), ()), {}, {SHIFTS: SHIFTS_HEADER + rows})
    marks, by_environment, by_variable = re.split(r"By \w+", sections(run)["shifts"])
    assert "NA 01 1 tiny =a ↓ σβ b σ" in marks
    assert "NA: b and =a b: 2.0 times the usual noise =a: lower by 0.70 SD" in by_environment
    assert "No shift was found in 1. Too few rows to test: tiny." in by_environment
    assert "=a: 01 and NA 01: held constant; follows its causes differently" in by_variable


def differing_run(flagged, coefficients, p=1e-9):
    """Of a -> b, whose effect's mechanism shifts at the `flagged` sites."""
    flags = {site: str(site in flagged).lower() for site in coefficients}
    shifts = (f"b,{s},9,{x},false,false,{x},0,1,0.5,1,1,0\n" for s, x in flags.items())
    effects = (f"a,b,{site},9,{value},0.1,{p}\n" for site, value in coefficients.items())
    files = {SHIFTS: SHIFTS_HEADER + "".join(shifts), EFFECTS: EFFECTS_HEADER + "".join(effects)}
    return Result(GRAPH, report_of(coefficients), files)


@pytest.mark.parametrize(
    ("flagged", "coefficients", "odd", "verdict"),
    [
        ("yz", {"w": 2, "x": 2, "y": 2.1, "z": 5}, [3], "differs in 1 environment"),
        ("xy", {"x": 1, "y": 2}, [0, 1], "differs in 2 environments"),
        ("y", {"w": 2, "x": "", "y": 2}, [], "no one environment stands out"),
        ("", {"w": 2, "x": 2, "y": 3}, [], "too little to count"),
    ],
)
def test_an_edge_differs_only_where_the_map_marks_its_effect(flagged, coefficients, odd, verdict):
    run = differing_run(flagged, coefficients)
    found, page = figures(run)["edges"][0]["effects"], sections(run)
    assert found["odd"] == odd and verdict in found["verdict"]
    assert ("effects" in page) == bool(flagged)
    for site in (list(coefficients)[place] for place in odd):
        assert f"{site}: follows a differently" in page["shifts"]
        assert site in page["effects"].partition("Differs in")[2]


@pytest.mark.parametrize(
    ("value", "claim"), [(5, "by differing amounts"), (0, "only in some"), (-2, "only in some")]
)
def test_a_finding_says_if_its_sign_does_not_hold_everywhere(value, claim):
    assert claim in sections(differing_run("z", {"x": 2, "y": 2, "z": value}))["findings"]


def test_a_cut_page_does_not_say_that_the_run_found_less():
    page = sections(linear_run(GRAPH, "xy", edges=2), min_strength=0.5)["findings"]
    assert "found 2 edges" in page and "only 1 edge" in page and "No edge was found" not in page


def test_a_warning_withholds_the_claim_that_variables_are_linked():
    graph = Graph(GRAPH.nodes, GRAPH.edges[1:])
    assert "are linked" in sections(linear_run(graph, "xy"))["findings"]
    assert "are linked" not in sections(linear_run(graph, "xy", warnings=["Trend."]))["findings"]


def test_the_pictures_own_warnings_are_on_the_page():
    backwards = Graph(tuple("abc"), (Edge(*"ba"), Edge(*"cb")))
    assert (
        "arrows that both graphs have are reversed" in sections(backwards, truth=GRAPH)["findings"]
    )


def test_the_page_of_a_root_cause_tells_it_in_words(tmp_path):
    run = discover(ROOT / "sample_data/greenhouse.csv", "house", na=-999)
    root_cause(run, ROOT / "sample_data/greenhouse_later.csv", out=tmp_path / "page.html")
    assert "The likeliest origin is moisture in south" in plain(
        (tmp_path / "page.html").read_text()
    )


def test_the_page_says_what_it_leaves_out_of_many_environments(monkeypatch):
    monkeypatch.setattr(edges, "MOST_INTERVALS", 300)
    run = linear_run(GRAPH, [f"s{number}" for number in range(300)])
    assert "30 environments with the most shifts" in sections(run)["shifts"]
    first, second = (edge["effects"] for edge in figures(run)["edges"])
    assert len(first["estimates"]) == 300 and second is None


def test_a_large_run_keeps_every_edge_in_a_page_of_modest_size(random_graph):
    run = linear_run(random_graph(1000, 2000), [f"s{number}" for number in range(21)])
    page = plot(run, format="html").decode()
    assert len(page) < 4_000_000
    assert re.search('<section id="edges">.*?</section>', page, re.DOTALL)[0].count("<tr") == 2001
    assert "The map has the 100 variables" in page
    assert page.count('"estimates"') == 2000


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
    assert "y two values 0 < 1 400 25% 1 n unordered levels <b>, q and r" in page["data"]
    assert "Odds ratio" in page["edges"] and f"{logistic.odds_ratio:.2f}" in page["edges"]
    assert (
        f"a n identified the direction was given beforehand {nominal.strength:.2f}" in page["edges"]
    )
    assert "positive direct effect (1)" in page["graph"] and "no sign given (1)" in page["graph"]
    assert "a raises the chance that y = 1" in page["findings"]
    assert "its levels have other shares" in page["shifts"]


def test_time_is_no_reason_for_a_lagged_edge_that_a_hidden_cause_may_explain():
    lagged = (
        Edge("a[t-1]", "b", 1.0, 0.5, direction="ambiguous", evidence="confounding", lag=1),
        Edge("b[t-1]", "c", 1.0, 0.5, direction="identified", evidence="knowledge", lag=1),
    )
    page = sections(Graph((*"abc", "a[t-1]", "b[t-1]"), lagged))
    assert "a hidden cause of both ends fits as well: a" in page["findings"]
    assert page["findings"].count("earlier in time") == page["edges"].count("earlier in time") == 1
