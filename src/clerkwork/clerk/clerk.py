"""`Clerk`: a journal, the code that its runs need, and a worker."""

import asyncio
import functools
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, overload
from weakref import WeakValueDictionary

from clerkwork.clerk import intake
from clerkwork.clerk.handoffs import Handoffs
from clerkwork.clerk.run import FoundRun, KnownEnding, Run
from clerkwork.errors import MissingExtra, NotFound, Unanswered, UsageError
from clerkwork.forms.locale import Locale
from clerkwork.forms.reading.protocol import Reader
from clerkwork.functions.calling import Duration, Principal, seconds
from clerkwork.functions.function import Function
from clerkwork.journal.database import Database
from clerkwork.journal.events import RunEnded
from clerkwork.journal.privacy import forgetting, shared_secrets
from clerkwork.journal.privacy.placeholders import Redactor
from clerkwork.journal.queries import conversations, lifecycle
from clerkwork.journal.queries.state import Filter, find, health
from clerkwork.journal.queries.tables import RunRow, descendants, get_run
from clerkwork.journal.stores.opening import open_journal
from clerkwork.runs.middleware import CallMiddleware, is_middleware
from clerkwork.runs.programs import Target, arguments_for, check_target, exact_arguments
from clerkwork.runs.schedules import Schedule, ScheduleTimer
from clerkwork.runs.starting import StartOptions, check_size, new_run
from clerkwork.runs.worker.notices import Notices, Notify
from clerkwork.secrets.detect import read_environment
from clerkwork.suggestions import suggestion

if TYPE_CHECKING:
    from clerkwork.explain.report.findings import Report
    from clerkwork.runs.worker.active_run import ActiveRun
    from clerkwork.runs.worker.worker import Worker

R = TypeVar("R")


class Clerk:
    """Enter it to start a worker and resume unfinished runs; leave it to hand them back.

    `worker=False` executes nothing. `worker="own"` executes only the runs that are started here or
    passed to `drive`, and their children.
    """

    def __init__(
        self,
        journal: str | os.PathLike[str],
        targets: Iterable[Target] = (),
        *,
        worker: bool | Literal["own"] = True,
        deps: Any = None,
        redact: Callable[[str], str] | None = None,
        concurrency: int = 1000,
        lease: float = 15.0,
        schedules: Iterable[Schedule] = (),
        notify: Notify | None = None,
        migrate: bool = True,
        create: bool = True,
        temporal: str | None = None,
        reader: Reader | str | None = None,
        language: str | None = None,
        timezone: str | None = None,
        middleware: Iterable[CallMiddleware] = (),
    ) -> None:
        self.targets: dict[str, Target] = {}
        self.deps = deps
        self.redact = self._given_redact = redact
        self._reader = None
        if reader:
            from clerkwork.agents.reading.model_reader import as_reader

            self._reader = as_reader(reader)
        self.locale = Locale.given(language, timezone)
        self._middleware = tuple(middleware)
        if not all(map(is_middleware, self._middleware)):
            raise UsageError(
                "`middleware` takes instances of your subclasses of `cw.Middleware`, whose methods "
                "are `async def`, as in `middleware=[Audit()]`."
            )
        self._journal = journal
        self._mode = worker
        self._concurrency = concurrency
        self._lease = lease
        self._schedules = list(schedules)
        self._notify = notify
        self._notices: Notices | None = None
        self._migrate = migrate
        self._create = create
        self._temporal = temporal
        self._database: Database | None = None
        self._worker: Worker | None = None
        self._endings: WeakValueDictionary[str, KnownEnding] = WeakValueDictionary()
        for target in targets:
            self._register(target)

    def _register(self, target: Target) -> None:
        check_target(target)
        known = self.targets.setdefault(target.name, target)
        # A run stores only the name, so whichever is listed is what resumes it.
        if known.contract is not target.contract:
            raise UsageError(f"Two targets are named `{target.name}`. Rename one with `name=`.")
        if getattr(known, "policy", None) != getattr(target, "policy", None):
            raise UsageError(
                f"`{target.name}` is listed with other options, which would apply once the run "
                "resumes. List this variant instead, or call it from a workflow."
            )

    @property
    def is_open(self) -> bool:
        return self._database is not None

    @property
    def database(self) -> Database:
        if self._database is None:
            raise UsageError("This Clerk is not open. Use it inside `async with cw.Clerk(...)`.")
        return self._database

    async def __aenter__(self) -> Self:
        read_environment()
        self._database = await open_journal(
            self._journal, migrate=self._migrate, create=self._create
        )
        if self._given_redact:
            self.redact = Redactor(self._given_redact, self._database)
        try:
            if self._mode:
                await self._start_worker()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    def _new_worker(self) -> "Worker":
        # A command that only looks starts sooner without the engine.
        from clerkwork.runs.worker.worker import Worker

        kind: Callable[..., Worker] = Worker
        if self._temporal:
            try:
                from clerkwork.temporal.worker import TemporalWorker
            except ImportError:
                raise MissingExtra("temporal", "Temporal") from None
            kind = functools.partial(TemporalWorker, self._temporal)
        return kind(
            self.database,
            self.targets,
            on_ended=self._remember,
            concurrency=self._concurrency,
            lease=self._lease,
            trees=[] if self._mode == "own" else None,
        )

    async def _start_worker(self) -> None:
        worker = self._new_worker()
        worker.settings.deps, worker.settings.redact = self.deps, self.redact
        worker.settings.reader, worker.settings.locale = self._reader, self.locale
        worker.settings.middleware = self._middleware
        for schedule in self._schedules:
            target = self.resolved(schedule.target)
            await (
                timetable := ScheduleTimer(self.database, schedule, target, self.redact)
            ).run_due()
            worker.periodic_tasks.append(timetable.run_due)
        if self._notify:
            self._notices = Notices(self.database, self._notify)
            worker.periodic_tasks.append(self._notices.run_due)
        await worker.start()
        self._worker = worker

    async def __aexit__(self, *exception: object) -> None:
        try:
            if self._worker:
                await self._worker.stop()
            if self._notices:
                await self._notices.run_due()
                await self._notices.finish()
        finally:
            database, self._database, self._worker = self.database, None, None
            await database.close()
            # Whoever still waits on a run wakes up, and is told that the Clerk has closed.
            database.changed_elsewhere()

    def _remember(self, active: "ActiveRun", ending: RunEnded) -> None:
        if ended := self._endings.get(active.id):
            ended.ending = ending
            if not active.had_mail:
                ended.attributes = active.history.started.attributes or {}

    def _handle(self, row: RunRow) -> tuple["Clerk", RunRow, KnownEnding]:
        """Only a handle from before a run was erased may still know its result."""
        return (
            self,
            row,
            KnownEnding() if row.erased else self._endings.setdefault(row.id, KnownEnding()),
        )

    @property
    def has_worker(self) -> bool:
        return self._worker is not None

    def holds(self, number: int) -> bool:
        return self._worker is not None and self._worker.holds(number)

    def release_of(self, number: int) -> asyncio.Future[None] | None:
        return self._worker.release_of(number) if self._worker else None

    def is_working_on(self, number: int) -> bool:
        """True only if the run is busy here and asks nothing, so that waiters can skip a read."""
        return self._worker is not None and self._worker.is_working_on(number)

    def target(self, name: str) -> Target:
        if target := self.targets.get(name):
            return target
        hint = suggestion(name, self.targets) if self.targets else "None is defined."
        raise NotFound(f"There is no function, workflow or agent {name!r:.80}. {hint}")

    def resolved(self, target: Target | str) -> Target:
        if isinstance(target, str):
            return self.target(target)
        if self.targets.get(getattr(target, "name", "")) is not target:
            self._register(target)
        return target

    @overload
    async def start(
        self,
        target: Function[..., Coroutine[Any, Any, R]],
        arguments: Any = None,
        **options: Unpack[StartOptions],
    ) -> Run[R]: ...
    @overload
    async def start(
        self, target: Target[R], arguments: Any = None, **options: Unpack[StartOptions]
    ) -> Run[R]: ...
    @overload
    async def start(
        self, target: str, arguments: Any = None, **options: Unpack[StartOptions]
    ) -> Run: ...
    async def start(
        self,
        target: Target | str,
        arguments: Any = None,
        **options: Unpack[StartOptions],
    ) -> Run:
        """Start a run, and return once that is durable. The same start with one `id` is one run."""
        return await self.begin(self.resolved(target), arguments, options)

    async def begin(
        self,
        target: Target,
        arguments: Any,
        options: StartOptions,
        details: dict[str, Any] | None = None,
        *,
        in_chat: bool = False,
    ) -> Run:
        """`start`, with further fields for the run's first event."""
        values = arguments_for(target, arguments)
        check_size(values)
        message = values.get("message") if target.kind == "agent" else None
        values, secrets = await intake.arguments(self, target, values, options.get("conversation"))
        if labels := options.get("attributes"):
            options = options | {"attributes": intake.labels(labels, secrets)}
        if exact := exact_arguments(target, arguments, values):
            details = (details or {}) | {"exact": exact}
        new = new_run(self.database, target, values, options, details=details)
        if new.row.conversation and target.kind == "agent":
            from clerkwork.clerk import chat

            await chat.make_way(self, new.row, values.get("message"), in_chat=in_chat)
        if isinstance(self.redact, Redactor) and message not in (None, values.get("message")):
            self.redact.hold_message(new.started.seed, str(message))
        ended = self._endings.setdefault(new.row.id, KnownEnding())
        if self._worker:
            row = await self._worker.create(new, target)
            if self._mode == "own":
                await self._worker.drive(row.id)
        else:
            row = await self.database.write_bulk(lifecycle.create_all, new)
        return Run(self, row, KnownEnding() if row.erased else ended)

    async def say(
        self,
        agent: Target | str,
        text: str,
        *,
        conversation: str,
        principal: Principal | None = None,
        **options: Any,
    ) -> Run:
        """Take a line of a chat: it answers the open question, or is a new message, or both."""
        from clerkwork.clerk import chat

        return await chat.say(
            self, agent, text, conversation=conversation, principal=principal, **options
        )

    @property
    def handoffs(self) -> Handoffs:
        """The conversations that were handed to staff."""
        return Handoffs(self)

    async def transfer(self, guest: str, to: Principal) -> list[str]:
        """Give a guest's conversations to the principal that they signed in as. Returns their ids."""
        if not isinstance(guest, str) or not isinstance(to, Principal):
            raise UsageError("`transfer` takes the guest's id, and a `cw.Principal`.")
        return await self.database.write(conversations.transfer, guest, to.id)

    async def drive(self, run: Run, *, check: bool = True) -> None:
        """With `worker="own"`, execute this run's family too. `check` that its code is all here."""
        if self._worker and self._mode == "own":
            root = await self.database.read(get_run, run.root)
            for member in [root, *await self.database.read(descendants, root)]:
                if check and not member.ending and member.needs not in self.targets:
                    raise NotFound(
                        f"Run {member.id} needs `{member.needs}`, which is gone. Put it back, or go "
                        f"on without it: `clerkwork cancel {member.id}`."
                    )
            await self._worker.drive(run.root)

    async def get(self, id: str) -> Run:
        return Run(*self._handle(await self.database.read(get_run, id)))

    async def runs(
        self,
        *,
        status: str | None = None,
        attributes: Mapping[str, str] | None = None,
        name: str | None = None,
        principal: str | None = None,
        conversation: str | None = None,
        parent: str | None = None,
        recipe: str | None = None,
        children: bool = True,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[FoundRun]:
        """Matching runs, newest first. For the next page, pass the last run's id as `before`."""
        wanted = Filter(
            status,
            attributes,
            name,
            principal,
            conversation,
            parent,
            recipe,
            children,
            before,
            limit,
        )
        found = await self.database.read(find, wanted)
        return [FoundRun(*self._handle(row), state) for row, state in found]

    async def why(
        self, run_id: str, wrong: str | Callable[[str], bool] | None = None, **options: Any
    ) -> "Report":
        """Find the context that caused a wrong answer. No function is executed again."""
        from clerkwork.explain.why import why

        return await why(self.database, self.targets, run_id, wrong, redact=self.redact, **options)

    async def check_replay(self) -> dict[str, str]:
        """Try this code against every unfinished run, executing nothing. Gives each one's problem."""
        from clerkwork.runs.worker.registry import Registry

        registry = Registry(self.database, self.targets)
        registry.settings.redact = self.redact
        return await registry.check_all()

    async def health(self) -> dict[str, Any]:
        """`queue_depth`, `oldest_wait` in seconds, and counts: `workers`, `stalled`, `undelivered`."""
        return await self.database.read(health)

    async def prune(self, older_than: Duration) -> int:
        """Erase the data of runs that ended longer ago than this. Returns how many."""
        self._forget_endings()
        return await forgetting.prune(self.database, seconds(older_than))

    async def forget(
        self,
        run: str | None = None,
        *,
        conversation: str | None = None,
        principal: str | None = None,
    ) -> int:
        """Cancel and erase a run, a conversation or all of a principal's runs. Returns how many."""
        self._forget_endings()
        return await forgetting.forget(self.database, run, conversation, principal)

    def _forget_endings(self) -> None:
        """Make handles ask the journal again, unless it never kept their result."""
        shared_secrets.forget_unused(self.database)
        if isinstance(self.redact, Redactor):
            self.redact.messages.clear()
        for ended in self._endings.values():
            if not ended.transient:
                ended.ending = None


def run(
    target: Target, arguments: Any = None, *, journal: str | os.PathLike[str], **options: Any
) -> Any:
    """For scripts: run to the end and return the result. `options` are those of `Clerk.start`.

    Raises `Unanswered` if the run needs a person. It then stays parked in the journal.
    """

    async def to_the_end() -> Any:
        async with Clerk(journal, [target], worker="own") as clerk:
            started = await clerk.start(target, arguments, **options)
            if questions := (await started.wait()).questions:
                raise Unanswered(f"Run {started.id} is parked, and asks: {questions[0].text}")
            return await started.result()

    return asyncio.run(to_the_end())
