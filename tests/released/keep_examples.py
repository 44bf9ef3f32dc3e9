"""Copy, out of git, those examples of 0.1.0 that the manual no longer holds word for word."""

import json
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import ROOT
from support.examples import PAGES, digest, examples

RELEASE = "44cbed3"
FIXTURES = Path(__file__).with_name("fixtures")


def git(*words):
    return subprocess.check_output(["git", *words], cwd=ROOT, text=True)


names = git("ls-tree", "-r", "--name-only", RELEASE, "README.md", "docs").split()
released = {n: examples(git("show", f"{RELEASE}:{n}")) for n in names if n.endswith(".md")}
index = {name: " ".join(map(digest, blocks)) for name, blocks in released.items() if blocks}
(FIXTURES / "examples.json").write_text(json.dumps(index, indent=1) + "\n")

current = {block for page in PAGES for block in examples(page.read_text())}
gone = [block for blocks in released.values() for block in blocks if block not in current]
(FIXTURES / "examples.txt").write_text("".join(f"```{kind}\n{code}```\n" for kind, code in gone))
