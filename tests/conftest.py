import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def filled_with_means(monkeypatch):
    """Let every fit fill its empty cells with the training means, as older models do."""
    monkeypatch.setattr("kinlasso._input.filling._blocks", lambda *_: ())
