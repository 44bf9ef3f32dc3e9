"""Run benchmarks one after another, each in a fresh process. With no name, all but the slow ones."""

import os
import subprocess
import sys
from pathlib import Path

USUAL = [
    "peers",
    "engine",
    "contracts",
    "turns",
    "providers",
    "fno",
    "remote",
    "serve",
    "streams",
    "fleet",
]

environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
for name in sys.argv[1:] or USUAL:
    print(f"\n## {name}\n", flush=True)
    script = Path(__file__).with_name(f"{name}.py")
    if code := subprocess.run([sys.executable, script], env=environment).returncode:
        sys.exit(code)
