"""Write to and read from a terminal. Text from runs stays text: it cannot move the cursor."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from datetime import datetime
from typing import TextIO

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}

_own_output: TextIO | None = None


def plain(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _write(stream: TextIO, text: str, style: str | None, end: str) -> None:
    text = plain(text.replace("\r\n", "\n"))
    if style and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding) + end)
    stream.flush()


def say(text: str = "", style: str | None = None, end: str = "\n") -> None:
    """Write to the process's own stdout, even while user code's prints are diverted."""
    _write(_own_output or sys.stdout, text, style, end)


@contextmanager
def diverted_output() -> Iterator[None]:
    """Send all that user code and its subprocesses print to stderr. `say` still reaches stdout."""
    global _own_output
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding) as _own_output:  # noqa: PTH123
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            os.dup2(_own_output.fileno(), 1)
            _own_output = None


def warn(text: str, style: str | None = None, end: str = "\n") -> None:
    _write(sys.stderr, text, style, end)


def table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows in columns, the first as a heading."""
    cells = [[" ".join(plain(cell).split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for index, row in enumerate(cells):
        say("  ".join(map(str.ljust, row, widths)).rstrip(), None if index else "dim")


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def has_typed_ahead() -> bool:
    """Whether a whole line waits on a terminal, typed before it was asked for."""
    if sys.platform == "win32" or not is_interactive():
        return False
    import select

    return bool(select.select([sys.stdin], [], [], 0)[0])


async def read_line(prompt: str = "> ", *, secret: bool = False) -> str:
    """Read a line while runs go on. Raises EOFError at the end of input."""
    import asyncio
    import threading
    from concurrent.futures import Future

    line: Future[str] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            line.set_result(_read_hidden() if secret else _read_raw())
        except (EOFError, OSError) as error:
            line.set_exception(EOFError(error))

    with _echo(not secret):
        warn(prompt, "cyan", end="")
        # A daemon, so that Ctrl-C need not wait for a line that never comes.
        threading.Thread(target=read, daemon=True).start()
        return await asyncio.wrap_future(line)


def _read_raw() -> str:
    """Unbuffered: a daemon thread that held the lock of `sys.stdin` would abort the exit."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as stream:
        if not (line := stream.readline()):
            raise EOFError
    return line.decode(sys.stdin.encoding, "replace").rstrip("\r\n")


def _read_hidden() -> str:
    if sys.platform == "win32":
        import getpass

        return getpass.getpass("")
    return _read_raw()


@contextmanager
def _echo(on: bool) -> Iterator[None]:
    """Unlike `getpass` in a thread, this puts the echo back after Ctrl-C."""
    if on or sys.platform == "win32" or not is_interactive():
        yield
        return
    import termios

    before = termios.tcgetattr(sys.stdin)
    termios.tcsetattr(
        sys.stdin, termios.TCSANOW, [*before[:3], before[3] & ~termios.ECHO, *before[4:]]
    )
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
        warn("")
