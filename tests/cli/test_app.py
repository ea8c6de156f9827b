import json
from pathlib import Path

import pytest

from dicd_cli import simulate
from dicd_cli.cli.app import app


@pytest.mark.parametrize("command", ["", *(each.name for each in app.registered_commands)])
def test_no_switch_seems_to_take_a_value(dicd, command):
    text = dicd(*command.split(), "--help").stdout
    assert "Show this message" in text and "bool" not in text.lower()


def test_on_windows_a_pattern_names_files_but_not_as_a_flags_value(dicd, monkeypatch):
    monkeypatch.setattr("dicd_cli.cli.app._SHELL_EXPANDS", False)
    for site, rows in simulate(variables=3, environments=2).data.groupby("site"):
        rows.drop(columns="site").to_csv(f"x_{site}.csv", index=False)
    result = dicd("discover", "--quiet", "x*", "--columns", "x*", "--out", "run")
    assert result.exit_code == 0, result.stderr
    report = json.loads(Path("run/report.json").read_text())
    assert len(report["environments"]) == 2 and len(report["columns"]) == 3
