"""Pinned packages from npm, installed once into the user's cache."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from support import require


def npm_packages(name, packages):
    """The folder that holds their `node_modules`. The `name` changes whenever their versions do."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "clerkwork-ci"
    home = cache / name
    npm = require(shutil.which("npm"), "npm")
    if not home.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch) / "draft"
            options = ["--prefix", draft, "--no-package-lock", "--no-audit", "--ignore-scripts"]
            if subprocess.run([npm, "install", *options, *packages]).returncode == 0:
                # Another test process may have got there first.
                with suppress(OSError):
                    draft.rename(home)
    require(home.is_dir(), " and ".join(packages))
    return home
