import pytest

from dicd_cli.learners.latent import training


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    """No figure of a factor model depends on how well the VAE is trained."""
    monkeypatch.setattr(training, "STEPS", 10)
    monkeypatch.setattr(training, "_STAGES", 1)
