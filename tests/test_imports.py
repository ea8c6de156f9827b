import ast
import subprocess
import sys
from pathlib import Path

import pytest

import dicd_cli

PACKAGE = Path(dicd_cli.__file__).parent

# A part may import only from the rows below its own.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__"},
    {"queries"},
    {"api", "plotting"},
    {"stages"},
    {"discovery", "row_scores", "evaluation", "report"},
    {"learners", "simulation", "drawing"},
    {"io", "model"},
    {"graph"},
    {"data"},
    {"parallel", "files", "choices"},
    {"arrays", "deadlines", "errors", "notes", "wording", "version"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).with_suffix("").parts[0]
        for module in imported_modules(path):
            package, _, rest = module.partition(".")
            part = rest.partition(".")[0]
            part = part if part in DEPTH else "__init__"
            if package == "dicd_cli" and part != own and DEPTH[part] <= DEPTH[own]:
                upward.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert upward == []


def test_only_the_commands_know_of_a_terminal():
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(module.startswith(("typer", "rich.console")) for module in imported_modules(path))
    }
    assert users == {"cli"}


def test_help_loads_no_heavy_library():
    program = "import sys, dicd_cli.cli.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "pandas", "pyarrow", "numba", "torch", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("table", ["data.csv", "cohort.csv", "toy.parquet"])
def test_a_linear_command_loads_only_the_libraries_that_it_needs(table, tmp_path):
    program = (
        "import sys; from dicd_cli.cli.app import app;"
        "app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    )
    flags = ["--env-col", "site", "--out", tmp_path / "run", "--quiet"]
    command = [sys.executable, "-c", program, "discover", PACKAGE.parent / "sample_data" / table]
    loaded = set(subprocess.check_output([*command, *flags], text=True).split())
    assert "llvmlite" in loaded
    needless = {"torch", "matplotlib", "networkx", "pandas", "joblib", "sklearn", "rich.progress"}
    needless |= {"scipy.optimize", "scipy.stats"}
    assert needless & loaded == set()


def test_a_type_checker_sees_the_public_names_where_they_are():
    typed = set(imported_modules(PACKAGE / "__init__.py"))
    for name in dicd_cli.__all__:
        assert f"{getattr(dicd_cli, name).__module__}.{name}" in typed
