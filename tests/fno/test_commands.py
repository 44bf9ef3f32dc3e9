import io
import json
import subprocess
import sys

import pytest
from support import clerkwork, clerkwork_json
from support.fno import ADD, DOUBLED, EX, TIMES, document, function, python

from clerkwork import fno
from clerkwork.errors import UsageError
from clerkwork.fno.rows import read_rows


@pytest.fixture
def folder(tmp_path):
    (functions := tmp_path / "functions").mkdir()
    (functions / "sums.py").write_text(
        "def add(a, b):\n    print('adding')\n    return a + b\n\ndef times(a, b):\n    return a * b\n"
    )
    mappings = python("add", "sums"), python("times", "sums")
    (functions / "sums.ttl").write_text(
        document(ADD, TIMES, DOUBLED, *mappings, function("absent"))
    )
    return tmp_path


def test_list_check_and_graph(folder):
    lines = [line.split() for line in clerkwork("fno", "list", cwd=folder).stdout.splitlines()]
    assert ["doubled", "a,", "b", "yes", f"{EX}doubled"] in lines and [
        "absent",
        "no",
        f"{EX}absent",
    ] in lines
    done = clerkwork("fno", "check", "functions/sums.ttl", "--json", cwd=folder)
    assert done.returncode == 1
    assert [p["iri"] for p in json.loads(done.stdout)["problems"]] == [f"{EX}absent"]
    assert clerkwork("fno", "graph", "doubled", cwd=folder).stdout.startswith("flowchart LR\n")


def test_call(folder):
    arguments = json.dumps({f"{EX}a": "4", "B": 10**30})
    result = clerkwork_json("fno", "call", "doubled", "--input", arguments, cwd=folder)
    assert result == {"result": 2 * 10**30 + 8}
    done = clerkwork("fno", "call", "grel:toUpperCase", "--input", '{"txet": "a"}', cwd=folder)
    assert done.returncode == 2 and "Choose from: valueParameter" in done.stderr


def test_call_for_each_row_goes_on_past_a_bad_one(folder):
    (folder / "rows.csv").write_text("id,a\n1,4\n2,four\n3,5\n")
    done = clerkwork(
        "fno", "call", "doubled", "--rows", "rows.csv", "--input", '{"b": 1}', cwd=folder
    )
    first, second, third = map(json.loads, done.stdout.splitlines())
    assert (first, third) == ({"line": 2, "result": 10}, {"line": 4, "result": 12})
    assert second["line"] == 3 and "whole number" in second["error"]
    assert done.returncode == 1 and "Rows: 3. Failed: 1." in done.stderr


def test_a_folder_runs_its_documents_and_describes_the_run(folder):
    state = clerkwork_json("call", "doubled", "--input", '{"a": 4}', cwd=folder)
    assert [question["path"] for question in state["questions"]] == [["b"]]
    assert clerkwork_json("answer", state["id"], "1", cwd=folder)["result"] == 10
    done = clerkwork("fno", "describe", "--run", state["id"], cwd=folder)
    assert done.stdout.count("fno:Execution") == 3 and f"<{EX}out> 10" in done.stdout
    assert f"{EX}absent" in done.stderr


def test_a_composition_survives_a_kill_without_repeating_a_step(folder):
    (folder / "functions" / "sums.py").write_text(
        "import os\n"
        "def add(a, b):\n    open('added', 'x').close()\n    return a + b\n"
        "def times(a, b):\n"
        "    return os.kill(os.getpid(), 9) if 'CRASH' in os.environ else a * b\n"
    )
    start = "call", "doubled", "--input", '{"a": 4, "b": 1}', "--id", "r"
    assert clerkwork(*start, cwd=folder, env={"CRASH": "1"}).returncode == -9
    (question,) = clerkwork_json(*start, cwd=folder)["questions"]
    assert question["kind"] == "in-doubt" and "times(a=5, b=2)" in question["text"]
    assert clerkwork_json("answer", "r", "retry", cwd=folder)["result"] == 10


def test_describe_a_python_function_of_the_folder(desk):
    text = clerkwork("fno", "describe", "quote_shipping", "--base", EX, cwd=desk).stdout
    assert fno.load(text).descriptions[f"{EX}quote_shipping"].code[0].container == "shipping"
    (desk / "functions" / "shipping.ttl").write_text(text)
    assert clerkwork_json("call", "quote_shipping", cwd=desk)["status"] == "waiting"


def test_a_folder_without_documents_imports_no_rdf_library(tmp_path):
    program = (
        "import pathlib, sys; from clerkwork.folder.described import functions_in; "
        "print(functions_in(pathlib.Path('functions')), 'pyoxigraph' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"[] False\n"


def rows(text):
    description = fno.load(
        document(function("f", "unit_price:integer tags:List? on:date?"))
    ).description(f"{EX}f")
    return [row for _, row in read_rows(io.StringIO(text, newline=""), description, {})]


@pytest.mark.parametrize(
    "text",
    [
        'unit_price,tags\n1,"[""a""]"\n2,\n',
        'Prices for January\r\n\r\n Unit Price ;note;TAGS\r\n1;x;"[""a""]"\r\n;;\r\n2;y',
        f'{EX}tags\t{EX}unit_price\r["a"]\t1\r\t2\r',
        '\n{"unit_price": "1", "tags": ["a"]}\n\n{"Unit-Price": "2"}',
    ],
)
def test_rows_as_people_save_them(text):
    assert rows(text) == [{"unit_price": "1", "tags": ["a"]}, {"unit_price": "2"}]


def test_a_date_may_be_spelled_in_any_way_that_leaves_no_doubt():
    found = rows('unit_price,on\n1,31.01.2030\n1,2030/01/31\n1,"Jan 31, 2030"')
    assert [row["on"] for row in found] == ["2030-01-31"] * 3


def test_rows_that_cannot_be_trusted_are_refused():
    assert "more cells" in str(rows("unit_price\n1,5\n")[0])
    assert "one object a line" in str(rows('{"unit_price": 1},')[0])
    assert "ambiguous" in str(rows("unit_price,on\n1,02/01/2030")[0])
    for text, words in {
        "\n": "empty",
        '[\n{"unit_price": 1}]': "one JSON array",
        "price\n1": "no column for `unit_price`",
        "unit_price,Unit Price\n1,2": "twice",
        'unit_price\n"1\n2\n': "quotes",
    }.items():
        with pytest.raises(UsageError, match=words):
            rows(text)
