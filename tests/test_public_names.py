"""What the reference lists is a promise, so the code exports that and no more."""

import importlib
import importlib.metadata
import re
import subprocess
import sys
import tomllib

import pytest
from support import ROOT

import clerkwork as cw

REFERENCE = (ROOT / "docs" / "reference.md").read_text()


def names_in(cell):
    return set(re.findall(r"`(\w+)`", cell))


def test_the_top_level_is_what_the_reference_lists():
    section = REFERENCE.split("## `import clerkwork as cw`")[1].split("\n## ")[0]
    listed = names_in(" ".join(re.findall(r"^\| (`[^|]+)\|", section, re.M)))
    assert listed | {"ClerkworkError"} == set(cw.__all__)


@pytest.mark.parametrize(
    ("package", "cell"), re.findall(r"^\| `(clerkwork\.\w+)` \|([^|]+)", REFERENCE, re.M)
)
def test_each_package_exports_what_the_reference_lists(package, cell):
    module = importlib.import_module(package)
    unlisted = [getattr(module, name) for name in set(module.__all__) - names_in(cell)]
    assert names_in(cell) <= set(module.__all__)
    assert all("its errors" in cell and issubclass(each, Exception) for each in unlisted)


@pytest.mark.parametrize("package", ["", ".agents", ".folder", ".serve", ".testing", ".fno"])
def test_type_checkers_see_each_name_that_loads_lazily(package):
    module = importlib.import_module(f"clerkwork{package}")
    source = (ROOT / module.__file__).read_text()
    for name in module.__all__:
        assert getattr(module, name) is not None
        assert re.search(rf"import .*\b{name}\b|^ +{name}( as {name})?,$", source, re.M), name


def test_defining_a_function_imports_no_engine_and_no_provider():
    program = (
        "import sys, clerkwork as cw\n@cw.function\ndef f(n: int) -> int: ...\n"
        "print(*{'sqlite3', 'pydantic_ai', 'fastapi', 'mcp', 'httpx2'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = sum(project["optional-dependencies"].values(), project["dependencies"])
    # The extra `pool` of psycopg brings one, and the metapackage pydantic-monty the other.
    declared = {
        "psycopg-pool",
        "pydantic-monty-client",
        *(re.match(r"[\w-]+", each)[0] for each in wanted),
    }
    imported = {
        name.partition(".")[0]
        for path in (ROOT / "src").rglob("*.py")
        for name in re.findall(
            r"(?m)^ *(?:from|import) ([\w.]+)(?: import | as |$)", path.read_text()
        )
    }
    homes = importlib.metadata.packages_distributions()
    undeclared = [
        name
        for name in imported - sys.stdlib_module_names - {"clerkwork"}
        if name in homes and declared.isdisjoint(h.lower().replace("_", "-") for h in homes[name])
    ]
    assert "jinja2" in imported and undeclared == []
