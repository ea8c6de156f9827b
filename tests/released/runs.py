"""A run folder of each kind, with its table and the answers that it gives on that table.

`python -m tests.released.runs tests/released/VERSION` records those of a new release.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from sklearn.datasets import load_digits

from dicd_cli import discover, load_run, root_cause, score, simulate
from tests.released.interface import SAMPLES


def answers(folder):
    """Those that rest on what was saved, and need no further fit."""
    run, table = load_run(folder / "run"), pd.read_parquet(folder / "table.parquet")
    found = {f"{edge.source}->{edge.target}": edge.weight for edge in run.graph.edges}
    if run.model is None:
        scores = score(run, table).table[run.latent_scores.columns]
        return found | {f"score of {name}": scores[name].iloc[0] for name in scores}
    table[table.select_dtypes("float").columns[0]] += table.select_dtypes("float").iloc[:, 0].std()
    first = root_cause(run, table).ranking[0]
    return found | {f"change in {first.variable}": first.size}


def _tables():
    panel = {"clusters": 60, "rows": 6, "lags": 1, "treatments": 1, "kinds": "mixed", "gaps": 0.05}
    yield (
        "panel",
        simulate(variables=8, degree=1, environments=2, **panel).data,
        {"env_col": "site", "cluster": "subject", "time": "time", "lags": 1},
    )
    hidden = simulate(variables=6, degree=1, environments=2, rows=400, confounders=1, confounded=5)
    yield "hidden_cause", hidden.data, {"env_col": "site", "confounders": 1, "bootstrap": 2}
    curved = simulate(model="mlp", mechanism="sums", variables=3, degree=1, environments=2)
    yield "mlp", curved.data, {"env_col": "site", "model": "mlp", "hidden": 4}
    survey = pd.read_csv(SAMPLES / "survey.csv").iloc[::3]
    yield "survey", survey, {"env_col": "region", "model": "latent"}
    digits = pd.DataFrame(load_digits().data[:200]).add_prefix("p")
    yield "images", digits, {"model": "latent", "image_shape": "8x8", "latents": "4,2"}


if __name__ == "__main__":
    for name, table, arguments in _tables():
        (folder := Path(sys.argv[1], name)).mkdir(parents=True)
        table.to_parquet(folder / "table.parquet", index=False)
        discover(table.reset_index(drop=True), **arguments).save(folder / "run")
        (folder / "answers.json").write_text(json.dumps(answers(folder), indent=1), "utf-8")
