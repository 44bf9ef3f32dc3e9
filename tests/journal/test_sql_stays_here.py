"""Only `journal` holds the journal's SQL, so that a change of format has one place to look."""

import ast
import re

from support import ROOT

SOURCE = ROOT / "src" / "clerkwork"
# These have databases of their own.
ELSEWHERE = ("serve/hub/store.py", "agents/search/text_index.py", "agents/search/embeddings.py")
SQL = re.compile(r"\b(SELECT .* FROM|INSERT INTO|UPDATE \w+ SET|DELETE FROM|WHERE \w|ORDER BY)")
RUNS_SQL = {"select_runs", "rows", "execute", "execute_many", "value"}


def sql_in(code):
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Constant(value=str(text)) if SQL.search(text):
                yield text
            case ast.Attribute(value=ast.Name("tx" | "Transaction"), attr=name) | ast.alias(name):
                yield from {name} & RUNS_SQL


def test_no_other_package_holds_sql():
    found = {
        name: sql
        for path in SOURCE.rglob("*.py")
        if not (name := path.relative_to(SOURCE).as_posix()).startswith(("journal/", *ELSEWHERE))
        and (sql := list(sql_in(path.read_text())))
    }
    assert found == {}
    assert {"select_runs", "value"} <= set(
        sql_in((SOURCE / "journal/queries/state.py").read_text())
    )
