from pathlib import Path

import pytest
from hypothesis import settings
from typer.testing import CliRunner

from dicd_cli.cli.app import app

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.fixture
def dicd(tmp_path, monkeypatch):
    """Run the command in an empty folder. The result has `exit_code`, `stdout` and `stderr`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=None):
        return CliRunner().invoke(app, [str(a) for a in arguments], input=stdin, prog_name="dicd")

    return run


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are absent")
    return folder
