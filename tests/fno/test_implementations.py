import operator
import shutil
import subprocess
import sys
import zipfile
from datetime import UTC, datetime

import pytest
from support import require
from support.fno import ADD, DOUBLED, EX, TIMES, document, function, java, python

from clerkwork import fno
from clerkwork.errors import UsageError

MODULE = """
import os
from os import getcwd
from pathlib import Path

HERE = Path(__file__).parent
(HERE / "imported").touch()

def add(a, b):
    return a + b

def close():
    with open(HERE / "closed", "a") as file:
        file.write("x")
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "sums.py").write_text(MODULE)
    (tmp_path / "outside.py").write_text(MODULE)
    yield tmp_path / "own"
    for name in ("sums", "outside", "kit", "kit.tools", "kit.base"):
        sys.modules.pop(name, None)


def saved(folder, *parts, **options):
    (folder / "functions.ttl").write_text(document(*parts))
    return fno.load(folder / "functions.ttl", **options)


def added(catalog):
    return catalog.execute(f"{EX}add", {"a": 1, "b": 2})


@pytest.mark.parametrize(
    "mapping",
    [
        python("add", "sums"),
        python("add", "sums.py"),
        python("add", "sums.py")
        .replace('"sums.py"', "<sums.py>")
        .replace("doap:name", "rdfs:label"),
        python("add", "sums", "Sums", 'fno:methodMapping [ fnom:method-name "add" ]'),
    ],
    ids=["module", "file", "label", "method mapping"],
)
def test_python_code_loads_on_first_use_and_closes_once(folder, mapping):
    with saved(folder, ADD, mapping) as catalog:
        assert catalog.check() == [] and catalog.to_rdf() and catalog.to_mermaid(f"{EX}add")
        assert not (folder / "imported").exists()
        assert added(catalog) == added(catalog) == 3
    catalog.close()
    assert (folder / "closed").read_text() == "x"
    with pytest.raises(UsageError, match="closed"):
        added(catalog)


def test_a_described_close_is_no_hook(folder):
    with saved(
        folder, ADD, python("add", "sums"), function("close"), python("close", "sums.py")
    ) as c:
        added(c)
    assert not (folder / "closed").exists()


def test_a_package_in_the_folder_can_import_its_own_modules(folder):
    (folder / "kit").mkdir()
    for name, text in {"__init__": "", "base": MODULE, "tools": "from .base import add"}.items():
        (folder / "kit" / f"{name}.py").write_text(text)
    assert added(saved(folder, ADD, python("add", "kit.tools"))) == 3


@pytest.mark.parametrize(
    ("module", "method"),
    [
        ("os", "getcwd"),
        ("operator", "add"),
        ("sums", "getcwd"),
        ("sums", "os.getcwd"),
        ("sums", "Path.cwd"),
        ("sums", "add.__globals__"),
        ("../outside.py", "add"),
        ("link.py", "add"),
        ("link", "add"),
        (".venv/sums.py", "add"),
    ],
)
def test_a_document_cannot_name_code_outside_its_folder(folder, module, method):
    (folder / "link.py").symlink_to(folder.parent / "outside.py")
    (folder / ".venv").mkdir()
    (folder / ".venv" / "sums.py").write_text(MODULE)
    with pytest.raises(fno.CodeNotAllowed):
        added(saved(folder, ADD, python("add", module, method)))
    assert not (folder.parent / "imported").exists()


def test_the_caller_can_allow_more_but_never_the_machine(folder):
    assert added(saved(folder, ADD, python("add", "operator"), allow="operator")) == 3
    assert added(saved(folder, ADD, python("add", "../outside.py"), allow=[folder.parent])) == 3
    for module, method in (("os", "getcwd"), ("shutil", "os.getcwd"), ("os.path", "os.getcwd")):
        with pytest.raises(fno.CodeNotAllowed, match="bind"):
            added(saved(folder, ADD, python("add", module, method), allow=["os", "shutil"]))


def test_the_standard_library_belongs_to_no_folder(folder):
    with pytest.raises(fno.CodeNotAllowed):
        added(saved(folder, ADD, python("add", operator.__file__), allow="/"))


def test_text_has_no_folder_and_cannot_borrow_one(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (folder / "code.ttl").write_text(document(':code a fnoi:PythonFunction ; fnoi:module "sums" .'))
    borrowed = (
        "[] fno:function :add ; fno:implementation :code ; "
        'fno:methodMapping [ fnom:method-name "add" ] .'
    )
    for mapping in (python("add", "sums"), python("add", "sums.py"), borrowed):
        with pytest.raises(fno.CodeNotAllowed):
            added(fno.load("code.ttl", document(ADD, mapping)))


@pytest.mark.parametrize(
    ("module", "method", "words"),
    [
        ("sums", "gone", "has no `gone`"),
        ("gone.py", "add", "no Python file"),
        ("bad", "add", "SyntaxError"),
        ("leaves", "add", "SystemExit"),
    ],
)
def test_code_that_is_not_there_is_named(folder, module, method, words):
    (folder / "bad.py").write_text("def")
    (folder / "leaves.py").write_text("raise SystemExit")
    with pytest.raises(fno.NoImplementation, match=words):
        added(saved(folder, ADD, python("add", module, method)))


def test_there_is_no_function_for_code_whose_secrets_cannot_be_learned(folder):
    (folder / "bad.py").write_text("def")
    catalog = saved(folder, ADD, TIMES, DOUBLED, python("add", "sums"), python("times", "bad"))
    with pytest.raises(fno.NoImplementation, match="SyntaxError"):
        catalog[f"{EX}doubled"]
    with pytest.warns(fno.UnusableFunctionWarning, match="SyntaxError"):
        assert [found.name for found in catalog.functions()] == ["add"]


@pytest.mark.parametrize("location", [r"a\u0000.py", "a" * 300 + ".py", "loop.py", "file://[.py"])
def test_a_location_that_is_no_path_spares_the_other_functions(folder, location):
    (folder / "loop.py").symlink_to(folder / "loop.py")
    for mapping in (python("times", location), java("times", "a.B", location=location)):
        catalog = saved(folder, ADD, python("add", "sums"), TIMES, mapping)
        assert [problem.iri for problem in catalog.check()] == [f"{EX}times"]
        assert added(catalog) == 3


JAVA = """
package shop;

import java.time.Instant;
import java.util.*;

public class Tools extends Thread {
    static int closed;
    public static long add(long a, long b) { return a + b; }
    public static String cut(String text, int from) { return text.substring(from); }
    public static String cut(String text, int from, Integer to) { return text.substring(from, to); }
    public static String kind(String x) { return "text"; }
    public static String kind(int x) { return "int"; }
    public static String kind(Double x) { return "double"; }
    public static int total(List<Integer> items) { int n = 0; for (int i : items) n += i; return n; }
    public static int[] lengths(String... words) {
        return Arrays.stream(words).mapToInt(String::length).toArray();
    }
    public static Map<String, Object> later(Date at) {
        return Map.of("at", at.toInstant().plusSeconds(1), "ok", true);
    }
    public static void close() { System.setProperty("shop.closed", "" + ++closed); }
    public int instance() { return 1; }
}
"""
JAVA_FUNCTIONS = {
    "add": "a:integer b:integer",
    "cut": "text:string from:int to:int?",
    "kind": "x",
    "total": "x:List",
    "lengths": "x:List",
    "later": "x:dateTime",
    "instance": "",
    "activeCount": "",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    pytest.importorskip("jpype")
    folder = tmp_path_factory.mktemp("java")
    (folder / "Tools.java").write_text(JAVA)
    javac = require(shutil.which("javac"), "a JDK")
    subprocess.run(
        [javac, "-J-XX:TieredStopAtLevel=1", "-d", "classes", "Tools.java"], cwd=folder, check=True
    )
    with zipfile.ZipFile(folder / "tools.jar", "w") as jar:
        jar.write(folder / "classes/shop/Tools.class", "shop/Tools.class")
    return folder


def tools(location=""):
    return [
        function(n, p) + java(n, "shop.Tools", location=location) for n, p in JAVA_FUNCTIONS.items()
    ]


def test_java_methods_in_a_jar_beside_the_document(built):
    import jpype

    with saved(built, *tools("tools.jar")) as catalog:

        def call(name, **arguments):
            return catalog.execute(EX + name, arguments)

        assert (got := call("add", a="1", b=2**40)) == 2**40 + 1 and type(got) is int
        assert [call("cut", text="abcdef", **{"from": 2}, to=to) for to in (None, 4)] == [
            "cdef",
            "cd",
        ]
        assert [call("kind", x=x) for x in ("a", 1, 1.5)] == ["text", "int", "double"]
        assert call("total", x=["1", 2]) == 3
        assert (got := call("lengths", x=["a", "bc"])) == [1, 2] and type(got[0]) is int
        at = datetime(2030, 1, 1, 0, 0, 1, tzinfo=UTC)
        assert call("later", x="2030-01-01T01:00:00+01:00") == {"at": at, "ok": True}
        with pytest.raises(fno.ImplementationFailed, match="do not fit"):
            call("add", a=2**63, b=1)
        with pytest.raises(fno.ImplementationFailed, match="StringIndexOutOfBounds"):
            call("cut", text="a", **{"from": 5})
        with pytest.raises(fno.NoImplementation, match="static"):
            call("instance")
        with pytest.raises(fno.CodeNotAllowed):
            call("activeCount")
    assert jpype.JClass("java.lang.System").getProperty("shop.closed") == "1"


def test_java_on_a_class_path_or_at_a_remapped_location(built):
    text = document(*tools("https://example.org/tools.jar"))
    assert added(fno.load(text, classpath=built / "classes")) == 3
    assert (
        added(fno.load(text, locations={"https://example.org/tools.jar": built / "tools.jar"})) == 3
    )
    with pytest.raises(fno.CodeNotAllowed):
        added(fno.load(document(*tools(built / "tools.jar"))))


def test_a_document_cannot_name_the_classes_of_java_itself(built, tmp_path):
    maximum = ADD, java("add", "java.lang.Math", "max")
    (tmp_path / "java/lang").mkdir(parents=True)
    (tmp_path / "java/lang/Math.class").touch()
    with pytest.raises(fno.CodeNotAllowed):
        added(saved(tmp_path, *maximum))
    assert added(saved(tmp_path, *maximum, allow="java.lang.Math")) == 2
    with pytest.raises(fno.CodeNotAllowed):
        added(saved(tmp_path, ADD, java("add", "java.lang.Runtime", "version"), allow="java.lang"))
