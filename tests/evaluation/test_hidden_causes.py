import numpy as np
import pandas as pd
import pytest

from dicd_cli import Edge, Graph, InputError, evaluate_on_data, read_table
from tests.drawing.runs import confounded_run

COLUMNS = tuple("abcdefg")
GRAPH = Graph(COLUMNS, (Edge(*"ab"), Edge(*"ef"), Edge(*"fg")))
RUN = confounded_run(GRAPH, ["abcde"])


def table(seed=0, rows=3000, slope_at_last_site=1.0):
    """GRAPH, with a hidden cause of a to e whose mean and spread differ by site."""
    rng, site = np.random.default_rng(seed), np.arange(rows) % 3
    hidden = site + (0.6 + 0.5 * site) * rng.normal(size=rows)
    a, b, c, d, e, f, g = np.outer([1, 1, -1, 0.8, 1, 0, 0], hidden) + rng.normal(size=(7, rows))
    b += np.where(site == 2, slope_at_last_site, 1) * 0.7 * a
    f += e
    return pd.DataFrame(dict(zip(COLUMNS, (a, b, c, d, e, f, g + f), strict=True)) | {"site": site})


def pairs(found):
    return {frozenset((each.first, each.second)) for each in found.unexplained}


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("seed", range(3))
def test_what_a_hidden_cause_explains_is_not_held_against_the_graph(seed, gaps):
    data = table(seed)
    data[list(COLUMNS)] = data[list(COLUMNS)].mask(
        np.random.default_rng(seed).random((len(data), len(COLUMNS))) < gaps
    )
    assert evaluate_on_data(RUN, data, "site").summary[0].startswith("Nothing here contradicts")
    bare = evaluate_on_data(GRAPH, data, "site")
    assert bare.unexplained and bare.variables[1].coefficients_hold is False


def test_the_figures_are_those_of_the_measured_columns():
    found, bare = (evaluate_on_data(source, table(), "site") for source in (RUN, GRAPH))
    assert (found.confounders, bare.confounders) == (("hidden:1",), ())
    assert [(x.name, x.predictors, x.r2, x.held_out) for x in found.variables] == [
        (x.name, x.predictors, x.r2, x.held_out) for x in bare.variables
    ]
    assert (found.held_out_r2, found.rows) == (bare.held_out_r2, bare.rows)
    assert [x.source + x.target for x in found.edges] == ["ab", "ef", "fg"]
    assert found.edges[0].strength < bare.edges[0].strength - 0.1


def test_a_missing_edge_is_still_found():
    run = confounded_run(Graph(COLUMNS, GRAPH.edges[:2]), ["abcde"])
    assert frozenset("fg") in pairs(evaluate_on_data(run, table(), "site"))


def test_a_variable_that_a_hidden_cause_lacks_is_found():
    found = evaluate_on_data(confounded_run(GRAPH, ["abde"]), table(), "site")
    assert frozenset(("c", "hidden:1")) in pairs(found)


def test_a_changed_coefficient_is_still_found():
    found = evaluate_on_data(RUN, table(slope_at_last_site=-1), "site")
    assert found.variables[1].coefficients_hold is False


def test_counts_with_a_hidden_depth_are_explained():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(1 + 0.6 * rng.normal(size=(2000, 1))), (2000, 5))
    data, graph = pd.DataFrame(counts, columns=list("abcde")), Graph(tuple("abcde"), ())
    assert evaluate_on_data(graph, data, type="*=count").unexplained
    assert not evaluate_on_data(confounded_run(graph, ["abcde"]), data, type="*=count").unexplained


def test_the_command_takes_them_from_the_run_folder(dicd):
    RUN.save("run")
    table().to_csv("data.csv", index=False)
    printed = dicd("evaluate", "run", "--data", "data.csv", "--env-col", "site").stdout
    assert "allow for the run's 1 hidden cause" in printed and "hidden:1" not in printed


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"c": lambda x: x["c"] > 0}, "'c' is binary in this table.*--type"),
        ({"c": 1.0}, "edge at 'c', which is left out"),
        ({"hidden:1": lambda x: np.sin(99 * x["a"])}, "name of one of the run's.*--exclude"),
    ],
)
def test_a_table_that_cannot_have_the_hidden_cause_is_refused(change, problem):
    with pytest.raises(InputError, match=problem):
        evaluate_on_data(RUN, read_table(table(rows=300).assign(**change), "site"))
