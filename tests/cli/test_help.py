import pytest

from dicd_cli.cli.app import app


@pytest.mark.parametrize("command", ["", *(each.name for each in app.registered_commands)])
def test_no_switch_seems_to_take_a_value(dicd, command):
    text = dicd(*command.split(), "--help").stdout
    assert "Show this message" in text and "bool" not in text.lower()
