"""`python -m dicd_cli` is the `dicd` command."""

from dicd_cli.cli.app import app

app(prog_name="dicd")
