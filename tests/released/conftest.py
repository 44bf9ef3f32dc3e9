import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import released_shop as shop

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def released_journal(journal, monkeypatch):
    """What 0.1.0 left when it was killed, on each store."""
    monkeypatch.setenv("CLERKWORK_KEY", shop.KEY)
    monkeypatch.setattr(shop.World, "effects", [])
    server, _, schema = journal.partition("?schema=")
    if schema:
        import psycopg

        with psycopg.connect(server) as connection:
            connection.execute((FIXTURES / "postgres.sql").read_text().replace("released", schema))
    else:
        with closing(sqlite3.connect(journal)) as connection:
            connection.executescript((FIXTURES / "sqlite.sql").read_text())
    return journal
