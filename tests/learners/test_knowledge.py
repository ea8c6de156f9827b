import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, simulate
from dicd_cli.graph.constraints import resolve
from dicd_cli.graph.knowledge import gather_knowledge
from dicd_cli.learners.mlp import published as learner

LEARNERS = [(model, method) for model in ("linear", "mlp") for method in ("refined", "published")]


def chain(rows=600):
    """age -> dose -> level -> death, and noise alone."""
    rng = np.random.default_rng(0)
    values = np.cumsum(rng.normal(size=(rows, 4)), axis=1)
    table = pd.DataFrame(values, columns=["age", "dose", "level", "death"])
    return table.assign(noise=rng.normal(size=rows), site=np.resize(["ill", "well"], rows))


def arrows(result):
    return {f"{edge.source}->{edge.target}" for edge in result.graph.edges}


@pytest.mark.parametrize(("model", "method"), LEARNERS)
def test_every_learner_obeys_and_says_what_the_data_resist(model, method, monkeypatch):
    monkeypatch.setattr(learner, "ROUND_BLOCKS", 8)
    rules = {"forbid": ["dose->level", "level->dose"], "require": "noise->age", "outcome": "death"}
    result = discover(chain(), "site", model=model, method=method, **rules)
    found = arrows(result)
    assert "noise->age" in found and not found & {"dose->level", "level->dose"}
    assert not any(arrow.startswith("death") for arrow in found)
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())
    resisted = {
        frozenset((each["source"], each["target"]))
        for each in result.report["knowledge"]["resisted"]
    }
    assert {"dose", "level"} in resisted
    assert any("The data conflict with forbidding" in warning for warning in result.warnings)


@pytest.mark.parametrize("seed", range(6))
def test_random_rules_always_hold(seed):
    world, rng = simulate(variables=12, seed=seed), np.random.default_rng(seed)
    order = rng.permutation(world.graph.nodes)
    require = {f"{order[a]}->{order[b]}" for a, b in np.sort(rng.choice(12, (4, 2), replace=False))}
    forbid = {f"{edge.source}->{edge.target}" for edge in world.graph.edges[::2]} - require
    result = discover(world.data, "site", require=sorted(require), forbid=sorted(forbid))
    assert require <= arrows(result) and not forbid & arrows(result)
    assert nx.is_directed_acyclic_graph(result.graph.to_networkx())


def test_a_root_binds_the_search_and_so_directs_the_whole_chain():
    for root, expected in {
        "age": {"age->dose", "dose->level", "level->death"},
        "death": {"death->level", "level->dose", "dose->age"},
    }.items():
        result = discover(chain(), "site", root=root)
        assert arrows(result) == expected and not result.warnings
        assert {edge.direction for edge in result.graph.edges} == {"identified"}
        evidence = {edge.source: edge.evidence for edge in result.graph.edges}
        assert evidence[root] == "knowledge" and evidence["dose"] == "score"


def test_rules_that_are_harmless_alone_are_resisted_together():
    result = discover(chain(), "site", root="age,level")
    assert "The data conflict with forbidding" in result.warnings[0]


@pytest.mark.parametrize("seed", range(6))
def test_true_knowledge_is_not_resisted(seed):
    world = simulate(variables=15, seed=seed)
    tiers = [sorted(each) for each in nx.topological_generations(world.graph.to_networkx())]
    required = [(edge.source, edge.target) for edge in world.graph.edges[::3]]
    result = discover(world.data, "site", knowledge={"tiers": tiers, "required_edges": required})
    assert result.report["knowledge"]["resisted"] == []


@pytest.mark.parametrize(
    "tiers",
    [
        "death < l* < dose < age",
        "death<level<dose<age",
        "death < level < * < age",
        [["death"], ["level"], ["dose"], ["age"]],
        ["death", "level", "dose", "age"],
        ["death < level < dose", "dose < age"],
    ],
)
def test_tiers_are_given_in_many_ways(tiers):
    result = discover(chain(), "site", tiers=tiers)
    assert arrows(result) == {"death->level", "level->dose", "dose->age"}
    assert {edge.evidence for edge in result.graph.edges} == {"knowledge"}


def test_the_flag_and_the_file_join_their_tiers(dicd, tmp_path):
    table = chain().rename(columns={"age": "age<65"}).drop(columns="dose")
    table.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "rules.json").write_text(json.dumps({"tiers": [["level"], ["noise"]]}))
    flags = "--knowledge", "rules.json", "--tiers", "noise < age<65", "--format", "edges"
    lines = dicd("discover", "data.csv", *flags).stdout.splitlines()
    assert any(line.startswith("level,age<65,") and "knowledge" in line for line in lines)


def test_the_file_takes_tiers_and_globs(dicd, tmp_path):
    chain().to_csv(tmp_path / "t.csv", index=False)
    rules = {"tiers": [["death"], ["l*"], ["age", "dose"]], "required_edges": [["n*", "age"]]}
    (tmp_path / "k.json").write_text(json.dumps(rules), encoding="utf-8-sig")
    run = dicd("discover", "t.csv", "--knowledge", "k.json", "--format", "json")
    found = {f"{e['source']}->{e['target']}" for e in json.loads(run.stdout)["edges"]}
    assert found == {"death->level", "level->dose", "dose->age", "noise->age"}


@pytest.mark.parametrize("method", ["refined", "published"])
def test_a_target_is_not_explained_where_it_is_set(method):
    rng, treated = np.random.default_rng(0), np.arange(800) < 400
    a, noise = rng.normal(size=(2, 800))
    table = pd.DataFrame({"a": a, "b": np.where(treated, 0, 2 * a) + noise, "site": treated})
    knowledge = {"targets": {"true": ["b"]}}
    (edge,) = discover(table, "site", method=method, knowledge=knowledge).graph.edges
    assert (edge.source, edge.target) == ("a", "b") and edge.weight == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"root": "agee"}, "--root 'agee' matches no column. Did you mean 'age'"),
        ({"root": "site"}, "--root names 'site', which is left out: it tells the environments"),
        ({"root": "age", "exclude": "age"}, "left out: not among the chosen"),
        ({"forbid": "age<->dose"}, "once for each direction"),
        ({"forbid": "age-dose"}, "is not an edge"),
        ({"require": "age->age"}, "its own cause"),
        ({"require": "dose->age", "root": "age"}, "both required .* and forbidden .*--root"),
        ({"require": "age->dose,dose->level,level->age"}, "cycle: age -> dose -> level -> age"),
        ({"knowledge": {"tiers": [["age"], ["dose"]]}, "require": "dose->age"}, "after tier 1"),
        ({"knowledge": {"tiers": [["age"], ["a*"]]}}, "both hold 'age'"),
        ({"tiers": "age > dose"}, "--tiers 'age > dose' is no order"),
        ({"tiers": ["age"]}, "--tiers 'age' is no order"),
        ({"tiers": "age < < dose"}, "is no order"),
        ({"tiers": ["age < dose", "level"]}, "--tiers 'level' is no order"),
        ({"tiers": "age < doze"}, "In --tiers, tier 2: 'doze' matches no column"),
        ({"tiers": "age < site"}, "names 'site', which is left out"),
        ({"tiers": ["age < dose", "dose < age"]}, "contradict each other: age < dose < age"),
        ({"tiers": "age < dose", "model": "latent"}, "--tiers has no meaning"),
        ({"knowledge": {"forbiden_edges": []}}, "Did you mean 'forbidden_edges'"),
        ({"knowledge": {"targets": {"wel": ["dose"]}}}, "Did you mean 'well'"),
        ({"knowledge": {"targets": {"*": ["dose"]}}}, "in every environment"),
        ({"knowledge": {"tier_settings": {"forbid_within": True}}}, "'forbid_within_tiers'"),
        ({"knowledge": {"tier_settings": {"forbid_within_tiers": "no"}}}, "true, false or a list"),
        ({"knowledge": {"required_groups": [["age"], ["dose"]]}}, "with any of cause, effect"),
        ({"knowledge": {"required_groups": [{"cause": ["age"]}]}}, "effect must be a list"),
        ({"knowledge": "absent.json"}, "absent.json"),
        ({"root": "age", "model": "latent"}, "--root"),
    ],
)
def test_bad_knowledge_is_an_error_before_the_fit(rules, message):
    with pytest.raises(InputError, match=message):
        discover(chain(), "site", progress=pytest.fail, **rules)


def test_a_path_against_the_tiers_gets_a_warning():
    a, b, e, f = np.random.default_rng(0).normal(size=(4, 600))
    table = pd.DataFrame({"a": a, "b": b, "middle": a + b + e})
    table["end"] = table["middle"] + f
    found = {each.code: each for each in discover(table, tiers="end < a").note_records}
    assert found["path-against-tiers"].columns == ("middle",)
    assert not discover(table, tiers=[table.columns[:2], ["end"]]).warnings


def filed(text, tmp_path):
    (tmp_path / "rules").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return gather_knowledge((), (), (), (), (), tmp_path / "rules")


def masks(knowledge, names="abcde"):
    found = resolve(knowledge, list(names), ["site"])
    return [
        {names[a] + names[b] for a, b in np.argwhere(mask)}
        for mask in (found.forbidden, found.required)
    ]


@pytest.mark.parametrize(
    ("text", "forbidden", "required"),
    [
        ("addtemporal\n\n1 a\n2 b c\n", "ba ca", ""),
        ("addtemporal\n1  b\n0  a // first\n1  c\n\nforbiddirect\n\nrequiredirect", "ba ca", ""),
        ("addtemporal\n1* a b\n2 c d\n", "ab ba ca cb da db", ""),
        ("addtemporal\n1- a\n2 b\n3 c\n4 d\n", "ac ad ba ca da cb db dc", ""),
        ("addtemporal\n1*- a b\n30 c\n", "ab ba ac bc ca cb", ""),
        ("forbiddirect\na\tb\n\nrequiredirect\nc d\n", "ab dc", "cd"),
        ("forbiddengroup\na b\nc d\n\nrequiredgroup\nc\ne\n", "ac ad bc bd ec", "ce"),
    ],
)
def test_tetrads_knowledge(text, forbidden, required, tmp_path):
    knowledge = filed(f"// from Tetrad\n/knowledge\n{text}", tmp_path)
    assert masks(knowledge) == [set(forbidden.split()), set(required.split())]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("/knowledge\n1 a\n", "line 2, '1 a', needs a heading"),
        ("/knowledge\naddtemporal\n1 a\nforbid\n", "line 4, 'forbid', needs a tier's number"),
        ("/knowledge\nforbiddirect\na b c\n", "needs two names"),
        ("/knowledge\nrequiredgroup\na b\n", "a line of effects"),
        ("a < b", "not valid JSON .* nor Tetrad's text"),
    ],
)
def test_a_bad_line_of_tetrads_knowledge_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        filed(text, tmp_path)


def test_benchpresss_knowledge(tmp_path):
    rules = {
        "tiers": [[1], ["2", "3"], ["4"]],
        "tier_settings": {"forbid_within_tiers": True, "can_only_cause_next_tier": True},
        "forbidden_groups": [{"cause": ["5"], "effect": ["2", "3"]}, {"cause": [], "effect": []}],
        "required_groups": [{"cause": ["1", "4"], "effect": ["5"]}],
        "context_all": [],
        "context_tier": ["2"],
    }
    knowledge = filed(json.dumps(rules), tmp_path)
    forbidden = {"21", "31", "41", "42", "43", "23", "32", "14", "52", "53", "51", "54"}
    assert masks(knowledge, "12345") == [forbidden, {"15", "45"}]
    assert [(x.columns, x.is_warning) for x in knowledge.notes] == [(("2",), True)]


def test_a_fit_obeys_tetrads_knowledge(tmp_path):
    (tmp_path / "rules.txt").write_text("/knowledge\naddtemporal\n1 death\n2* level dose\n3 age\n")
    found = arrows(discover(chain(), "site", knowledge=tmp_path / "rules.txt"))
    assert {"death->level", "dose->age"} <= found and not found & {"level->dose", "dose->level"}
