"""A command on a real pseudo-terminal."""

import os
import select
import subprocess
import time

from support import command_line


class Terminal:
    def __init__(self, *words, cwd, env=None):
        self._master, slave = os.openpty()
        self.process = subprocess.Popen(
            command_line(*words),
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=slave,
            stdout=slave,
            stderr=slave,
        )
        os.close(slave)
        self.screen = ""
        self._read_to = 0

    def expect(self, text):
        deadline = time.monotonic() + 60
        while (found := self.screen.find(text, self._read_to)) < 0:
            assert time.monotonic() < deadline and self._read(), f"no {text!r} in:\n{self.screen}"
        self._read_to = found + len(text)

    def _read(self):
        try:
            if select.select([self._master], [], [], 1)[0]:
                self.screen += os.read(self._master, 65536).decode(errors="replace")
        except OSError:
            return False
        return True

    def type(self, line):
        os.write(self._master, f"{line}\n".encode())

    def finish(self):
        while self._read():
            pass
        os.close(self._master)
        return self.process.wait()
