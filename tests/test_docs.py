"""The `python` blocks of each page, joined, are one program that must run in an empty folder.

A block that starts with `# path/name.ext` is written to that file instead, in any language. A `sh`
block marked `sh run` is run too. Fence a fragment that cannot run as `py`.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.S | re.M)
FILE_NAME = re.compile(r"(?:#|<!--) ([\w./-]+\.\w+)(?: -->)?\n")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if re.search(r"^```(python|sh run)$", page.read_text(), re.M)
]


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "PATH": path},
        input="",
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    program = ""
    for language, code in BLOCK.findall(page.read_text()):
        if named := FILE_NAME.match(code):
            (tmp_path / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / named[1]).write_text(code[named.end() :])
        elif language == "python":
            program += code
        elif language == "sh run":
            run(["bash", "-ec", code], tmp_path)
    (tmp_path / "example.py").write_text(program)
    run([sys.executable, "example.py"], tmp_path)


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        prose = BLOCK.sub("", page.read_text())
        for target in re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
