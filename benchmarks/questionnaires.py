"""The factor model of a latent run: beside lavaan, across groups, and at size."""

import itertools
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.command import measured
from benchmarks.tables import Rows
from dicd_cli import discover, evaluate_on_data, load_graph, load_run
from dicd_cli.graph.factors import in_terms_of
from dicd_cli.io.graphs import render_graph

TABLES = 100
THRESHOLDS = {"continuous": (), "ordinal": (-1.3, -0.5, 0.3, 1.1), "binary": (0.0,)}

# Folder, groups, whether the items are ordinal, and lavaan's arguments for the same estimator.
BESIDE_LAVAAN = (
    ("holzinger_swineford", None, False, ""),
    ("holzinger_swineford", "school", False, "group = 'school'"),
    ("bfi", None, True, "ordered = TRUE, estimator = 'catML', missing = 'pairwise'"),
    (
        "bfi",
        "gender",
        True,
        "ordered = TRUE, estimator = 'catML', missing = 'pairwise', group = 'gender'",
    ),
    ("bfi", None, False, "missing = 'ml'"),
    ("bfi", "gender", False, "missing = 'ml', group = 'gender'"),
)

# Rows, groups, traits of ten items each, and the share of empty cells.
SIZES = ((20_000, 2, 10, 0), (20_000, 20, 10, 0.05), (200_000, 2, 10, 0), (20_000, 2, 25, 0))

_IN_R = """
suppressMessages(library(lavaan))
fit <- suppressWarnings(cfa(readLines("model.lav"), read.csv("data.csv"), std.lv = TRUE, {}))
found <- subset(standardizedSolution(fit), op == "=~")
found$site <- if (is.null(found$group)) "all" else lavInspect(fit, "group.label")[found$group]
found[c("cfi", "rmsea", "srmr")] <- as.list(fitMeasures(fit, c("cfi", "rmsea", "srmr")))
write.csv(found, "lavaan.csv")
"""


def questionnaire(
    seed: int,
    kind: str = "ordinal",
    rows: int = 1000,
    groups: int = 2,
    traits: int = 3,
    each: int = 5,
    correlation: float = 0.4,
    differs: str | None = None,
    misfit: float = 0.0,
    gaps: float = 0.0,
) -> pd.DataFrame:
    """Items `a0`, `a1` and so on, whose letter names their trait. `rows` is of each `site`.

    The traits' means and spreads differ by site. In the last, the loading or the intercept of `a1`
    may differ by half a deviation. `misfit` is the deviation that 30 minor factors add to an item.
    """
    rng, site, count = np.random.default_rng(seed), np.arange(groups).repeat(rows), traits * each
    common, own = rng.normal(size=(len(site), 1)), rng.normal(size=(len(site), traits))
    latents = correlation**0.5 * common + (1 - correlation) ** 0.5 * own
    latents = (
        latents * rng.uniform(0.85, 1.15, (groups, 1))[site]
        + rng.normal(0, 0.3, (groups, traits))[site]
    )
    loadings, is_odd = rng.uniform(0.6, 0.8, count), site == groups - 1
    values = latents.repeat(each, axis=1) * loadings + rng.normal(0, 0.4, count)
    values += np.sqrt(1 - loadings**2) * rng.normal(size=values.shape)
    values += rng.normal(size=(len(site), 30)) @ rng.normal(0, misfit / 30**0.5, (30, count))
    values[:, 1] += is_odd * {None: 0, "intercept": 0.5, "loading": -0.5 * latents[:, 0]}[differs]
    if cuts := THRESHOLDS[kind]:
        values = np.digitize(values, cuts) + 1.0
    names = [f"{chr(ord('a') + trait)}{item}" for trait in range(traits) for item in range(each)]
    return (
        pd.DataFrame(values, columns=names).mask(rng.random(values.shape) < gaps).assign(site=site)
    )


def beside_lavaan(data: Path) -> Rows:
    yield ["Data", "Groups", "Items", "Loadings", "CFI", "RMSEA", "SRMR", "Ours, s", "lavaan, s"]
    for folder, groups, is_ordinal, arguments in BESIDE_LAVAAN:
        table = pd.read_csv(data / folder / "data.csv")
        graph = in_terms_of(load_graph(data / folder / "truth.csv"), list(table))[0]
        table = table[[name for name in table if name in (*graph.nodes, groups)]]
        started = time.perf_counter()
        ours = evaluate_on_data(graph, table, groups, type=None if is_ordinal else "*=continuous")
        seconds, names = (
            time.perf_counter() - started,
            [f"`{folder}`", groups or "", "ordinal" if is_ordinal else "continuous"],
        )
        if not shutil.which("Rscript") or not ours.measurement:
            yield [*names, "R is not installed", "", "", "", f"{seconds:.1f}", ""]
            continue
        started = time.perf_counter()
        theirs = _lavaan(render_graph(graph, "lavaan"), table, arguments)
        own = {
            (x.child, site): abs(y) for x in ours.loadings for site, y in x.by_environment.items()
        }
        gaps = [
            max(
                abs(own[x["rhs"], x["site"]] - abs(x["est.std"])) for x in theirs.to_dict("records")
            )
        ]
        gaps += [
            abs(ours.measurement["fit"][x] - theirs[x].iloc[0]) for x in ("cfi", "rmsea", "srmr")
        ]
        yield [
            *names,
            *(f"{gap:.3f}" for gap in gaps),
            f"{seconds:.1f}",
            f"{time.perf_counter() - started:.1f}",
        ]


def _lavaan(model: str, table: pd.DataFrame, arguments: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.lav").write_text(model, encoding="utf-8")
        table.to_csv(Path(folder, "data.csv"), index=False)
        script = _IN_R.replace(", {}", f", {arguments}" * bool(arguments))
        subprocess.run(["Rscript", "-e", script], cwd=folder, check=True, capture_output=True)
        return pd.read_csv(Path(folder, "lavaan.csv"))


def invariance() -> Rows:
    cases: dict[str, dict[str, Any]] = {
        "Continuous": {"kind": "continuous"},
        "Five points": {},
        "Binary": {"kind": "binary"},
        "Five points, a fifth of the cells empty": {"gaps": 0.2},
        "Five points, with minor factors": {"misfit": 0.3},
        "Five points, 5 groups": {"groups": 5},
    }
    yield ["Items", "Intercept named", "Loading named", "Another item named", "False alarms"]
    for name, recipe in cases.items():
        none, *differing = (_named(differs=x, **recipe) for x in (None, "intercept", "loading"))
        found = (np.mean(["a1" in each for each in own]) for own in differing)
        others = np.mean([bool({*each} - {"a1"}) for own in differing for each in own])
        yield [
            name,
            *(f"{share:.0%}" for share in (*found, others, np.mean(list(map(bool, none))))),
        ]


@checkpointed
def _named(**recipe: Any) -> list[list[str]]:
    """The items that `shifts.csv` marks, in each table."""
    tables = (questionnaire(seed, **recipe) for seed in simulations.scope.seeds(TABLES))
    shifts = (discover(table, "site", model="latent").shifts for table in tables)
    return [sorted(set(each.variable[each.shifted])) for each in shifts if each is not None]


def correlated_latents() -> Rows:
    correlations = (0.7, 0.8, 0.9)
    yield ["Three latents found, of 20 tables", *(f"Correlation {each}" for each in correlations)]
    for rows, misfit in itertools.product((250, 2000), (0, 0.4)):
        found = (_three_latents(rows=rows, misfit=misfit, correlation=x) for x in correlations)
        yield [f"{2 * rows:,} rows" + ", with minor factors" * bool(misfit), *found]


@checkpointed
def _three_latents(**recipe: Any) -> int:
    runs = (
        discover(questionnaire(seed, **recipe), "site", model="latent")
        for seed in simulations.scope.seeds(20)
    )
    return sum(len(run.report["fit"]["layers"][0]) == 3 for run in runs)


def by_size() -> Rows:
    yield ["Items", "Rows", "Groups", "Loadings and scores, s", "Command, s", "MB", "Latents"]
    for rows, groups, traits, gaps in SIZES:
        seed = simulations.scope.first_seed
        table = questionnaire(
            seed, rows=rows // groups, groups=groups, traits=traits, each=10, misfit=0.3, gaps=gaps
        )
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := Path(folder, "data.csv"), index=False)
            flags = (
                "--env-col",
                "site",
                "--model",
                "latent",
                "--out",
                run := Path(folder, "run"),
                "--quiet",
            )
            seconds, megabytes = measured("discover", path, *flags)
            report = load_run(run).report
        own = report["seconds"]["loadings"] + report["seconds"]["scores"]
        items = f"{10 * traits}" + f", {gaps:.0%} empty" * bool(gaps)
        yield [
            items,
            f"{rows:,}",
            groups,
            f"{own:.1f}",
            f"{seconds:.1f}",
            f"{megabytes:.0f}",
            len(report["fit"]["layers"][0]),
        ]
