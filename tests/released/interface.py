"""What a program can see of dicd, as JSON.

`python -m tests.released.interface > tests/released/VERSION.json` records a new release.
"""

import hashlib
import inspect
import json
import tempfile
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pandas as pd
import typer

import dicd_cli
from dicd_cli.cli.app import app

SAMPLES = Path(__file__).parents[2] / "sample_data"

# Their constructors take private values, so only their documented attributes are public.
DOCUMENTED = {
    "Dataset": ["variables", "columns", "groups", "values", "environments", "notes", "warnings"],
}

SIMULATIONS = {
    "default": {},
    "paper-linear": {"preset": "paper-linear", "variables": 20, "rescale": True},
    "hard shifts": {"variables": 30, "shift": "hard", "seed": 3},
    "paper-mlp": {"preset": "paper-mlp", "variables": 5, "degree": 1, "rows": 300},
    "sums": {"model": "mlp", "mechanism": "sums", "variables": 5, "degree": 1, "rows": 300},
    "latent": {"model": "latent", "shape": "3,3+1"},
    "toy": {"preset": "toy"},
}

# Each is a sample file or one of the simulations, and the arguments of `discover`.
FITS = {
    "linear, sample": ("data.csv", {"env_col": "site"}),
    # 0.1.0 dropped incomplete rows by default.
    "linear, greenhouse": (
        "greenhouse.csv",
        {"env_col": "house", "na": -999, "bootstrap": 1, "missing": "drop"},
    ),
    "linear, toy": ("toy.parquet", {"env_col": "site"}),
    "linear, paper": ("paper-linear", {"env_col": "site"}),
    "linear, hard shifts": ("hard shifts", {"env_col": "site"}),
    "linear, knowledge": ("data.csv", {"env_col": "site", "root": "x1", "require": "x2->x3"}),
    "published linear, toy": ("toy.parquet", {"env_col": "site", "method": "published"}),
    "mlp, sums": ("sums", {"env_col": "site", "model": "mlp"}),
    "mlp, paper": ("paper-mlp", {"env_col": "site", "model": "mlp"}),
    "latent, sample": ("latent.parquet", {"env_col": "site", "model": "latent", "bootstrap": 1}),
    "latent, simulated": ("latent", {"env_col": "site", "model": "latent"}),
}


def flags():
    """By command, each flag's spellings, the types or words that it takes, and its default."""
    commands = typer.main.get_command(app).commands
    return {
        name: {
            " ".join(flag.opts): {
                "takes": list(_takes(get_type_hints(command.callback)[flag.name])),
                "required": flag.required,
                "default": flag.default,
            }
            for flag in command.params
        }
        for name, command in commands.items()
    }


def signature(name):
    """Each parameter's name, kind and default."""
    value = getattr(dicd_cli, name)
    if name in DOCUMENTED or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [[p.name, p.kind.name, repr(p.default)] for p in parameters if p.name[0] != "_"]


def attributes(name):
    value = getattr(dicd_cli, name)
    if not inspect.isclass(value) or issubclass(value, Exception):
        return []
    names = {*dir(value), *getattr(value, "__dataclass_fields__", ())}
    return sorted(each for each in names if each[0] != "_")


def simulation(name):
    """The sum of each column's sizes stands for its values, whose last digits vary by machine."""
    world = dicd_cli.simulate(**SIMULATIONS[name])
    edges = repr(sorted((edge.source, edge.target) for edge in world.graph.edges))
    return {
        "graph": hashlib.sha256(edges.encode()).hexdigest()[:16],
        "sizes": world.data.drop(columns="site").abs().sum().to_dict(),
    }


def fit(name):
    """The graph, and the columns and keys of the run folder."""
    table, arguments = FITS[name]
    data = dicd_cli.simulate(**SIMULATIONS[table]).data if table in SIMULATIONS else SAMPLES / table
    result = dicd_cli.discover(data, **arguments)
    with tempfile.TemporaryDirectory() as folder:
        result.save(folder)
        columns = {file.name: _columns(file) for file in sorted(Path(folder).iterdir())}
        report = json.loads(Path(folder, "report.json").read_text(encoding="utf-8"))
    return {
        "edges": {
            f"{edge.source}->{edge.target}": [edge.direction, edge.weight, edge.strength]
            for edge in result.graph.edges
        },
        "confounded": [
            f"{e.source}->{e.target}" for e in result.graph.edges if e.evidence == "confounding"
        ],
        "changed": sorted(report["fit"].get("changed_mechanisms", ())),
        "shifted": []
        if result.shifts is None
        else result.shifts.query("shifted")[["variable", "environment"]].to_numpy().tolist(),
        "files": columns,
        "report": sorted(keys(report)),
    }


def evaluations():
    """The keys of `--format json`, by command or kind of evaluation."""
    truth, table = SAMPLES / "truth.csv", SAMPLES / "data.csv"
    run = dicd_cli.discover(table, "site")
    return {
        "effect": sorted(keys(dicd_cli.effect(run, table, cause="x1", on="x2").to_dict())),
        "root-cause": sorted(keys(dicd_cli.root_cause(run, table).to_dict())),
        "truth": sorted(keys(dicd_cli.evaluate(truth, truth).to_dict())),
        "data": sorted(keys(dicd_cli.evaluate_on_data(truth, table, "site").to_dict())),
    }


def keys(document):
    """Two levels deep, as `outer.inner`. A list stands for its first item."""
    for key, value in document.items():
        yield key
        value = value[0] if isinstance(value, list) and value else value
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in value)


def _takes(annotation):
    if get_origin(annotation) is list:
        yield "repeats"
    for part in get_args(annotation):
        yield from _takes(part)
    if not get_args(annotation) and annotation is not type(None):
        yield getattr(annotation, "__name__", annotation)


def _columns(file):
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    return list(readers[file.suffix](file).columns) if file.suffix in readers else []


if __name__ == "__main__":
    record = {
        "flags": flags(),
        "signatures": {name: signature(name) for name in dicd_cli.__all__},
        "attributes": {name: DOCUMENTED.get(name) or attributes(name) for name in dicd_cli.__all__},
        "evaluations": evaluations(),
        "simulations": {name: simulation(name) for name in SIMULATIONS},
        "fits": {name: fit(name) for name in FITS},
    }
    sections = (
        f'"{section}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in items.items())
        for section, items in record.items()
    )
    print("{" + "\n},\n".join(sections) + "\n}}")
