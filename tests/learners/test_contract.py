"""What the pipeline counts on, of every learner in the registry."""

import json
from dataclasses import fields

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, Note, discover, load_run, read_table, simulate
from dicd_cli.graph.graph import named_latents
from dicd_cli.learners.registry import LEARNERS

# None of these tests depends on how well a network is trained.
BRIEF = {
    "dicd_cli.learners.mlp.published.ROUNDS": 6,
    "dicd_cli.learners.mlp.published.ROUND_BLOCKS": 4,
    "dicd_cli.learners.latent.training.STEPS": 10,
    "dicd_cli.learners.latent.training._STAGES": 1,
    "dicd_cli.learners.latent.published._STAGES": 2,
    "dicd_cli.learners.latent.published.STEPS": 40,
}
TABLE = simulate(model="latent", shape="5", rows=150, rescale=False).data


@pytest.fixture(scope="module", params=LEARNERS.values(), ids=lambda x: f"{x.model}-{x.method}")
def learner(request):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in BRIEF.items():
            patch.setattr(name, value)
        yield request.param


@pytest.fixture(scope="module")
def result(learner):
    return run(learner)


def run(learner, table=TABLE, **arguments):
    return discover(table, "site", model=learner.model, method=learner.method, **arguments)


def test_the_graph_is_acyclic_and_of_the_declared_kind(learner, result):
    latents = named_latents(result.graph)
    assert result.graph.nodes == (*TABLE.columns.drop("site"), *latents)
    assert result.graph.edges and nx.is_directed_acyclic_graph(result.graph.to_networkx())
    for edge in result.graph.edges:
        assert (edge.source in latents) == learner.finds_latents
        assert edge.directed and edge.direction and 0 < edge.strength <= 1
        assert edge.weight and np.isfinite(edge.weight)


def test_the_tables_are_those_declared(learner, result):
    assert (result.latent_scores is not None) == learner.finds_latents
    assert (result.loadings is not None) == learner.finds_latents and result.shifts is not None
    assert (result.effects is not None) == (learner.links == "linear")


def test_the_seed_fixes_the_graph_and_the_dataset_is_left_alone(learner, result):
    dataset, progress = read_table(TABLE, "site"), []
    values, covariances = dataset.values.copy(), dataset.moments.covariances.copy()
    assert run(learner, dataset, progress=progress.append).graph == result.graph
    assert (dataset.values == values).all() and (dataset.moments.covariances == covariances).all()
    assert progress and all(0 <= each.done <= (each.total or 0) for each in progress)


def test_the_model_has_a_mechanism_for_each_node(result):
    whole = result.graph.to_networkx()
    if result.confounders is not None:
        whole.add_edges_from(result.confounders[["confounder", "variable"]].to_numpy())
    assert {name: set(each.parents) for name, each in result.model.mechanisms.items()} == {
        name: set(whole.pred[name]) for name in whole
    }
    terms = result.model.log_likelihood(read_table(TABLE, "site"))
    assert terms.shape == (len(TABLE), len(whole)) and np.isfinite(terms).all(axis=None)


def test_a_run_folder_loads_as_it_was_returned(result, tmp_path):
    result.save(tmp_path)
    loaded = load_run(tmp_path)
    for name in ("graph", "converged", "notes", "warnings", "note_records", "report"):
        assert getattr(loaded, name) == getattr(result, name)
    for name in ("shifts", "effects", "latent_scores", "scores", "loadings", "shared_parents"):
        if getattr(result, name) is None:
            assert getattr(loaded, name) is None
        else:
            pd.testing.assert_frame_equal(getattr(loaded, name), getattr(result, name))
    dataset = read_table(TABLE, "site")
    pd.testing.assert_frame_equal(
        loaded.model.log_likelihood(dataset), result.model.log_likelihood(dataset)
    )
    assert loaded.files() == result.files()


def test_notes_are_records_and_the_report_is_strict_json(result):
    assert all(isinstance(each, Note) and each.code for each in result.note_records)
    assert [each.message for each in result.note_records if not each.is_warning] == list(
        result.notes
    )
    assert json.loads(json.dumps(result.report, allow_nan=False)) == result.report


def test_a_time_limit_gives_an_acyclic_graph_and_a_warning(learner):
    result = run(learner, time_limit=1e-6)
    assert not result.converged and nx.is_directed_acyclic_graph(result.graph.to_networkx())
    assert "time-limit" in [each.code for each in result.note_records if each.is_warning]


def test_groups_are_taken_or_refused_as_declared(learner):
    if learner.takes_groups:
        assert run(learner, group="pair=x1,x2").graph.nodes == ("pair", "x3", "x4", "x5")
    else:
        with pytest.raises(InputError, match="--group has no meaning"):
            run(learner, group="pair=x1,x2")


def test_another_learners_flag_is_refused(learner):
    flags = {each.name for other in LEARNERS.values() for each in fields(other.settings_type)}
    for name in flags - {each.name for each in fields(learner.settings_type)}:
        with pytest.raises(InputError, match="has no meaning for --model"):
            run(learner, **{name: 1})
