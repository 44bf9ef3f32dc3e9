"""The examples of a page of the manual, which make one program that runs in an empty folder.

The `python` blocks are joined. A block that starts with `# path/name.ext` is written to that file
instead, in any language. A `sh` block marked `sh run` is run too.
"""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.S | re.M)
FILE_NAME = re.compile(r"(?:#|<!--) ([\w./-]+\.\w+)(?: -->)?\n")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
_RUNNABLE = ("python", "sh run")


def examples(text):
    """The language and code of each block that takes part, or none if nothing can run."""
    blocks = [b for b in BLOCK.findall(text) if b[0] in _RUNNABLE or FILE_NAME.match(b[1])]
    return blocks if any(language in _RUNNABLE for language, _ in blocks) else []


def digest(block):
    return hashlib.sha256("\n".join(block).encode()).hexdigest()[:10]


def _run(command, folder):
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


def run_examples(blocks, folder):
    program = ""
    for language, code in blocks:
        if named := FILE_NAME.match(code):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(code[named.end() :])
        elif language == "python":
            program += code
        else:
            _run(["bash", "-ec", code], folder)
    (folder / "example.py").write_text(program)
    _run([sys.executable, "example.py"], folder)
