"""What tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(found, what):
    """Skip without a server or a browser, except in CI, which installs them all."""
    if not found:
        stop = pytest.fail if os.environ.get("CLERKWORK_TEST_REQUIRE_ALL") else pytest.skip
        stop(f"{what} is not installed")
    return found


def corpus(name):
    folder = Path(os.environ.get("CLERKWORK_CORPUS", ROOT.parent / "shared" / "corpus")) / name
    if not folder.is_dir():
        pytest.skip(f"the public corpus {name} is absent; set CLERKWORK_CORPUS")
    return folder


def real_model():
    """The model for opt-in tests, such as `openai-chat:smol` with OPENAI_BASE_URL set."""
    return os.environ.get("CLERKWORK_TEST_MODEL") or pytest.skip("opt in with CLERKWORK_TEST_MODEL")


def command_line(*words):
    return [sys.executable, "-m", "clerkwork", *map(str, words)]


def clerkwork(*words, cwd, env=None, stdin=""):
    """Run the command in a new process."""
    return subprocess.run(
        command_line(*words),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
    )


def clerkwork_json(*words, cwd, env=None):
    done = clerkwork(*words, "--json", cwd=cwd, env=env)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
