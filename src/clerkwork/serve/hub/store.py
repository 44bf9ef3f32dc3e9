"""The hub's tokens and snapshots, in one SQLite file that the token commands share with it."""

import hashlib
import json
import os
import secrets
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from clerkwork.errors import ClerkworkError, Conflict, NotFound, UsageError
from clerkwork.fleet.rules import NAME_RULE, Agent, activity_of, is_name
from clerkwork.fleet.snapshot import Snapshot
from clerkwork.fleet.view import STALE_AFTER, Group, Query, View, groups_in, machines_in

Role: TypeAlias = Literal["machine", "reader"]

APPLICATION_ID = int.from_bytes(b"CLRH")
FORMAT = 1
# How far apart, in seconds, two clocks may be and both count as right.
CLOCK_TOLERANCE = 60.0


class StoreError(ClerkworkError):
    """The hub's file cannot be opened, read or written."""


class Identity(NamedTuple):
    role: Role
    name: str


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def supersedes(taken_at: float, held_taken_at: float, held_received_at: float, now: float) -> bool:
    """Later wins. So does a clock that has been put right, or its machine would be locked out."""
    if held_taken_at > held_received_at + CLOCK_TOLERANCE:
        return taken_at > held_taken_at or held_received_at < taken_at <= now + CLOCK_TOLERANCE
    return taken_at > held_taken_at


class Store:
    """Safe to share between threads. Reads never wait for a write."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.path = path
        self.clock = clock
        self._links: dict[str, tuple[sqlite3.Connection, threading.Lock]] = {}
        try:
            with self._explaining():
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():
                    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
                for use in ("write", "view", "identify"):
                    link = sqlite3.connect(
                        path, timeout=30, isolation_level=None, check_same_thread=False
                    )
                    self._links[use] = link, threading.Lock()
                self._prepare()
        except StoreError:
            self.close()
            raise

    def _prepare(self) -> None:
        with self._transaction("write") as db:
            application, version, tables = db.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if application != APPLICATION_ID and (application or version or tables):
                raise StoreError(f"{self.path} is not a hub's store. Choose another with --store.")
            if version > FORMAT:
                raise StoreError(f"{self.path} was written by a later Clerkwork. Upgrade this one.")
            for number in range(version + 1, FORMAT + 1):
                script = Path(__file__).with_name(f"{number}.sql").read_text("utf-8")
                for statement in script.split(";\n"):
                    db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {number}")
        db.execute("PRAGMA journal_mode = WAL")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreError(
                f"The hub's store {self.path} cannot be used: {cause}. "
                "Check the file and its disk, or choose another with --store."
            ) from None

    @contextmanager
    def _transaction(self, use: str) -> Iterator[sqlite3.Connection]:
        db, lock = self._links[use]
        with lock, self._explaining(), db:
            db.execute("BEGIN IMMEDIATE" if use == "write" else "BEGIN")
            yield db

    def close(self) -> None:
        for db, lock in self._links.values():
            with lock:
                db.close()

    def add_token(self, who: Identity, *, replace: bool = False) -> str:
        """Make a token. It is returned this once, and only its digest is kept."""
        if not is_name(who.name):
            raise UsageError(f"A {who.role}'s name is {NAME_RULE}.")
        token = f"cw{who.role[0]}_{secrets.token_urlsafe(32)}"
        with self._transaction("write") as db:
            if db.execute("DELETE FROM tokens WHERE role = ? AND name = ?", who).rowcount > replace:
                raise Conflict(
                    f"The {who.role} {who.name!r} has a token already. "
                    "Pass --replace to revoke it and make another."
                )
            row = [*who, digest_of(token), self.clock()]
            db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", row)
        return token

    def revoke(self, who: Identity) -> None:
        with self._transaction("write") as db:
            query = "DELETE FROM tokens WHERE role = ? AND name = ?"
            if not is_name(who.name) or not db.execute(query, who).rowcount:
                raise NotFound(
                    f"No {who.role} named {who.name!r} has a token. "
                    "`clerkwork hub token list` shows who does."
                )

    def tokens(self) -> list[tuple[Identity, float]]:
        """Who has a token, and since when."""
        with self._transaction("view") as db:
            rows = db.execute("SELECT role, name, created FROM tokens ORDER BY role, name")
            return [(Identity(role, name), created) for role, name, created in rows]

    def holder(self, digest: str) -> Identity | None:
        """Whose token has this digest, unless it has been revoked."""
        with self._transaction("identify") as db:
            row = db.execute("SELECT role, name FROM tokens WHERE digest = ?", [digest]).fetchone()
        return row and Identity(*row)

    def accept(self, snapshot: Snapshot) -> bool:
        """Keep a snapshot as its machine's latest. False for a repeat, which changes nothing."""
        digest, machine = hashlib.sha256(snapshot.encode()).hexdigest(), snapshot.machine
        groups: dict[str, list[Agent]] = defaultdict(list)
        for agent in snapshot.agents:
            groups[activity_of(agent)].append(agent)
        counts = json.dumps({activity: len(agents) for activity, agents in groups.items()})
        rows = [(machine, activity, json.dumps(agents)) for activity, agents in groups.items()]
        with self._transaction("write") as db:
            now = self.clock()
            query = "SELECT digest, taken_at, received_at FROM snapshots WHERE machine = ?"
            for held_digest, taken_at, received_at in db.execute(query, [machine]).fetchall():
                if held_digest == digest:
                    return False
                if not supersedes(snapshot.taken_at, taken_at, received_at, now):
                    raise Conflict("The hub holds a newer snapshot of this machine.")
            _remove(db, machine)
            flags = snapshot.shares_agents, snapshot.truncated
            db.execute(
                "INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?, ?)",
                [machine, snapshot.taken_at, now, digest, *flags, counts],
            )
            db.executemany("INSERT INTO agents VALUES (?, ?, ?)", rows)
        return True

    def forget(self, machine: str) -> None:
        with self._transaction("write") as db:
            if not is_name(machine) or not _remove(db, machine):
                raise NotFound(f"The hub holds no snapshot of {machine!r}.")

    def view(self, query: Query, stale_after: float = STALE_AFTER) -> View:
        with self._transaction("view") as db:
            now = self.clock()
            machines = machines_in(_machine_records(db), now, stale_after)
            agents = list(_page(db, groups_in(machines, query), query))
        return View.of(query, now, stale_after, machines, agents)


def _remove(db: sqlite3.Connection, machine: str) -> bool:
    db.execute("DELETE FROM agents WHERE machine = ?", [machine])
    return db.execute("DELETE FROM snapshots WHERE machine = ?", [machine]).rowcount > 0


def _machine_records(db: sqlite3.Connection) -> Iterator[dict[str, Any]]:
    # A snapshot is never newer than its arrival, so a clock that runs ahead cannot stay fresh.
    columns = "machine, min(taken_at, received_at), shares_agents, truncated, counts"
    for name, taken_at, shares, truncated, counts in db.execute(f"SELECT {columns} FROM snapshots"):
        flags = {"shares_agents": shares, "truncated": truncated}
        yield {"name": name, "taken_at": taken_at, "counts": _stored(counts, dict), **flags}


def _page(db: sqlite3.Connection, groups: list[Group], query: Query) -> Iterator[dict[str, Any]]:
    start, end = query.skipped, query.skipped + query.limit
    sql = "SELECT records FROM agents WHERE machine = ? AND activity = ?"
    for machine, activity, size in groups:
        if start < size and end > 0:
            for (text,) in db.execute(sql, [machine.name, activity]).fetchall():
                for record in _stored(text, list)[max(start, 0) : end]:
                    if isinstance(record, dict):
                        yield record | {"machine": machine.name}
        start, end = start - size, end - size


def _stored(text: Any, kind: type) -> Any:
    """One damaged row must not hide the rest of the fleet."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, kind) else kind()
