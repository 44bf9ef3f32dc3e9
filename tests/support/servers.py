"""Throwaway PostgreSQL and Temporal servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PASSWORD = "pg-s3cret"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_programs():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class PostgresServer:
    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="clerkwork-postgres-"))
        self.port = free_port()
        self.url = f"postgresql://clerk:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        # PostgreSQL will not run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb", "-Uclerk", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync"
        )
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            print(f"port = {self.port}\nlisten_addresses = '127.0.0.1'", file=settings)
            print("unix_socket_directories = ''\nmax_connections = 200", file=settings)
        self._run("pg_ctl", "-l", "log", "start")
        return self

    def _run(self, program, *words):
        command = [postgres_programs() / program, "-D", self.folder / "data", *words]
        subprocess.run(
            command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )

    def crash_and_restart(self):
        self._run("pg_ctl", "-l", "log", "-m", "immediate", "restart")

    def __exit__(self, *exception):
        self._run("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(self.folder)


class TemporalServer:
    def __enter__(self):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        words = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        quiet = subprocess.DEVNULL
        self._process = subprocess.Popen(["temporal", *words], stdout=quiet, stderr=quiet)
        ready = [
            "temporal",
            "operator",
            "namespace",
            "describe",
            "-n",
            "default",
            "--address",
            self.address,
        ]
        while subprocess.run(ready, capture_output=True).returncode:
            assert self._process.poll() is None, "the Temporal server did not start"
            time.sleep(0.3)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
