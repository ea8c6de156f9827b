"""`python -m dicd_cli` is the `dicd` command."""

from dicd_cli.commands.app import app

app(prog_name="dicd")
