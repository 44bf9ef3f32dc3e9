import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import released_shop as shop

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def run_sql(journal):
    """Runs a script on the journal's database, without Clerkwork."""
    server, _, schema = journal.partition("?schema=")

    def run(script):
        if not schema:
            with closing(sqlite3.connect(journal)) as connection:
                connection.executescript(script)
            return
        import psycopg

        with psycopg.connect(server, options=f"-c search_path={schema}") as connection:
            connection.execute(script.replace("released", schema))

    return run


@pytest.fixture
def released_journal(journal, run_sql, monkeypatch):
    """What 0.1.0 left when it was killed, on each store."""
    monkeypatch.setenv("CLERKWORK_KEY", shop.KEY)
    monkeypatch.setattr(shop.World, "effects", [])
    run_sql((FIXTURES / ("postgres.sql" if "://" in journal else "sqlite.sql")).read_text())
    return journal
