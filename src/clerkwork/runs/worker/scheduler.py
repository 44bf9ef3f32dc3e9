"""Let a history's code run, and advance each of its steps that is ready, until all must wait."""

from clerkwork.journal.events import ChildEnded, Event, MessageReceived, StepEvent
from clerkwork.runs.replay.replayer import Replay
from clerkwork.runs.steps.base import Step
from clerkwork.runs.worker.ending import Ending, EndingRun
from clerkwork.runs.worker.in_flight import WorkInFlight
from clerkwork.runs.worker.waits import Waits


class Scheduler:
    """It is handed its run at each turn, since holding it would make a reference cycle."""

    def __init__(
        self, replay: Replay, ending: Ending, waits: Waits, in_flight: WorkInFlight
    ) -> None:
        self._replay = replay
        self._ending = ending
        self._waits = waits
        self._in_flight = in_flight
        self.ready: list[Step] = []
        self._draining = False
        # Whether a step was ready while the worker was leaving.
        self.held_back = False

    def mail_came(self, event: Event) -> None:
        match event:
            case MessageReceived(topic=topic):
                self.ready += self._waits.mail_came(("topic", topic))
            case ChildEnded(child=child):
                self.ready += self._waits.mail_came(("child", child))
            case StepEvent() if step := self._replay.open.get(event.step):
                step.log.events.append(event)
                self.ready.append(step)

    def make_progress(self, run: EndingRun, draining: bool) -> None:
        replay, ending, self._draining = self._replay, self._ending, draining
        outcomes = replay.history.outcomes
        while not (ending.event or run.closed):
            replay.catch_up()
            if ending.holds_steps_back():
                if ending.event or not self._settle_calls(run):
                    return
                continue
            if not (steps := self._take_ready()):
                return
            if len(steps) > 1:
                steps.sort(key=lambda step: step.turn())
            has_code_run = False
            for done, step in enumerate(steps, 1):
                self._advance(step, run)
                if outcomes:
                    # The code may now give up on the next one, which must not take a message first.
                    replay.catch_up()
                    has_code_run = True
                    if run.closed or ending.holds_steps_back():
                        self.ready += steps[done:]
                        break
            if len(steps) == 1 and step in self._in_flight and not (has_code_run or self.ready):
                # Another round would find nothing, and the work in flight brings the next turn.
                return

    def _take_ready(self) -> list[Step]:
        steps = self.ready + self._replay.fresh + self._waits.take_due()
        self.ready, self._replay.fresh = [], []
        return steps

    def _settle_calls(self, run: EndingRun) -> bool:
        """Advance only the steps that the ending waits for. False if none was ready."""
        ready = self._take_ready()
        awaited = [step for step in ready if self._ending.waits_for(step)]
        self.ready = [step for step in ready if not self._ending.waits_for(step)]
        for step in awaited:
            self._advance(step, run)
        return bool(awaited)

    def _advance(self, step: Step, run: EndingRun) -> None:
        if step.ended:
            return
        if step.overdue and self._in_flight.get(step, True):
            step.overdue = False
            if step in self._in_flight:
                self._in_flight.cut_off(step, run)
        if step.outcome.cancelled() and not self._ending.waits_for(step):
            self._abandon(step, run)
        elif self._draining:
            self.held_back = True
        elif step not in self._in_flight:
            try:
                step.advance()
            except Exception as error:
                run.work_raised(step, error)

    def _abandon(self, step: Step, run: EndingRun) -> None:
        if step not in self._in_flight:
            step.abandon()
        elif step.disposable and self._in_flight[step]:
            step.abandon()
            self._in_flight.cut_off(step, run)
