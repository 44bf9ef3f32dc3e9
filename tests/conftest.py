import os

import pytest
from hypothesis import HealthCheck, settings
from support import require
from support.servers import PostgresServer, postgres_programs

from clerkwork.folder.layout import create_folder
from clerkwork.journal.privacy.sealing import new_key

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


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    require(postgres_programs(), "PostgreSQL")
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_journal(postgres_server, monkeypatch):
    monkeypatch.setenv("CLERKWORK_KEY", new_key())
    return f"{postgres_server.url}?schema=test_{os.urandom(6).hex()}"


@pytest.fixture(params=["sqlite", "postgres"])
def journal(request, tmp_path):
    """An empty journal. A test that takes it runs on both stores."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_journal")
    return str(tmp_path / "runs.db")


@pytest.fixture(scope="session")
def model_folder():
    """The embedding model, downloaded if need be."""
    from huggingface_hub import snapshot_download

    name = "Xenova/all-MiniLM-L6-v2"
    try:
        return snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
    except Exception:
        return require(None, f"The model {name}")
