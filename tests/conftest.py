import pytest
from hypothesis import HealthCheck, settings

from clerkwork.folder.layout import create_folder

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_settings_from_outside(monkeypatch):
    for name in ("CLERKWORK_KEY", "CLERKWORK_JOURNAL", "CLERKWORK_TOKEN"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def desk(tmp_path):
    """A folder as `clerkwork init` writes it."""
    create_folder(tmp_path / "desk")
    return tmp_path / "desk"
