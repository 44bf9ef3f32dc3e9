"""What to try after a model has failed. It is decided from the step's own events, with no I/O.

Each model gets its quick retries, and then the next has its turn. When all have failed, that round
is over. If a model was down, the step waits and begins another round. If one refused the prompt,
another round begins without the pieces that are suspected. No list of providers' errors is whole,
so once a turn has failed for any reason, its pieces are suspects in the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from clerkwork.agents.definition.limits import Limits
from clerkwork.agents.models import retries
from clerkwork.agents.models.protocol import (
    KeyRefused,
    ModelTimedOut,
    ModelUnavailable,
    PromptRejected,
    PromptTooLong,
    RequestTooLarge,
    UnexplainedError,
    UnusableReply,
)
from clerkwork.agents.prompt.omissions import Suspects
from clerkwork.journal.events import FailureCause, ModelAttemptFailed

# A longer wait than this is announced, and is passed over if there is a fallback.
LONGEST_QUICK_WAIT = 10.0
LONGEST_RETRY_AFTER = 3600.0
MOST_OVERFLOWS = 3
# Seconds of unexplained errors, after which a short prompt tests whether the model is really down.
TEST_AFTER = 60.0
_OUTAGES = ("unavailable", "timeout")

_CAUSES: dict[type[Exception], FailureCause] = {
    UnusableReply: "empty",
    ModelTimedOut: "timeout",
    ModelUnavailable: "unavailable",
    RequestTooLarge: "too large",
    PromptTooLong: "too long",
    PromptRejected: "rejected",
}


def cause_of(error: Exception) -> FailureCause:
    return next((cause for kind, cause in _CAUSES.items() if isinstance(error, kind)), "other")


@dataclass(frozen=True)
class Attempts:
    """The failed attempts of one step, and what they mean for the next."""

    failures: Sequence[ModelAttemptFailed]
    models: int
    limits: Limits

    @property
    def place(self) -> int:
        """Of the model whose turn it is."""
        return min(self.failures[-1].next, self.models - 1) if self.failures else 0

    @property
    def timeouts(self) -> int:
        """Earlier rounds in which a model was silent for too long."""
        return sum(failure.cause == "timeout" for failure in self.failures) // self.models

    @property
    def overflows(self) -> int:
        """Requests for a shorter prompt, since pieces were last left out."""
        count = 0
        for failure in self.failures:
            count = 0 if failure.leave_out else count + failure.overflow
        return count

    @property
    def omissions(self) -> list[dict[str, str]]:
        """Each choice so far of pieces to leave out. The last is in force.

        A wait for an outage ends them all, or its end would seem to prove the last one right.
        """
        choices: list[dict[str, str]] = []
        for failure in self.failures:
            if failure.leave_out:
                choices.append(failure.leave_out)
            elif failure.delayed and failure.retried is None:
                choices.clear()
        return choices

    @property
    def nudged(self) -> bool:
        return any(failure.nudge for failure in self.failures)

    def needs_proof(self, suspects: Suspects) -> bool:
        """Whether what is now left out is a guess, and more than the turn's own new files."""
        knows_size = any(failure.cause in ("too long", "too large") for failure in self.failures)
        guessed = [
            id for id, why in self.omissions[-1].items() if why == "rejected" or not knows_size
        ]
        return not suspects.are_new(guessed)

    def should_test(self, error: Exception, now: float) -> bool:
        if not isinstance(error, UnexplainedError) or not self.failures:
            return False
        return now - self.failures[0].at >= TEST_AFTER

    def after(
        self,
        failed: ModelAttemptFailed,
        error: Exception,
        now: float,
        suspects: Suspects,
    ) -> ModelAttemptFailed | None:
        """The failure with what to try next, or None if there is nothing left to try."""
        if (wait := self._quick_wait(error)) is not None:
            delayed = wait > LONGEST_QUICK_WAIT
            place = self.place
            return replace(failed, next=place, retry_at=now + wait, retried=place, delayed=delayed)
        if self.place + 1 < self.models:
            return replace(failed, next=self.place + 1, retry_at=0)
        # A provider that names a time to come back, or refuses the key, has no fault with the prompt.
        may_be_prompt = not getattr(error, "retry_after", None) and type(error) is not KeyRefused
        causes = self._last_causes(failed)
        for place, cause in causes.items():
            if cause in ("too long", "too large") and (pieces := suspects.by_size(cause)):
                return replace(failed, next=place, retry_at=0, leave_out=pieces)
            if cause == "rejected" and (pieces := suspects.by_content()):
                return self._without(pieces, failed, place, suspects)
            if cause not in _OUTAGES:
                continue
            has_waited = any(failure.delayed for failure in self.failures)
            if may_be_prompt and not has_waited and (pieces := suspects.bulk_of_failed_turns()):
                return self._without(pieces, failed, place, suspects)
            if wait := self._outage_wait(error, now):
                return replace(failed, next=0, retry_at=now + wait, delayed=True)
        if may_be_prompt and suspects.follow_a_failed_turn and (pieces := suspects.by_content()):
            for place, cause in causes.items():
                if cause not in _OUTAGES or self.limits.outage:
                    return self._without(pieces, failed, place, suspects)
        return None

    def _without(
        self, pieces: dict[str, str], failed: ModelAttemptFailed, place: int, suspects: Suspects
    ) -> ModelAttemptFailed:
        """One error may be a stray, so the same prompt is sent again before anything old is lost."""
        causes = [failure.cause for failure in (*self.failures, failed)]
        in_doubt = causes.count(self._last_causes(failed)[place]) < 2
        in_doubt = in_doubt and not suspects.are_new(pieces)
        return replace(failed, next=place, retry_at=0, leave_out=None if in_doubt else pieces)

    def _quick_wait(self, error: Exception) -> float | None:
        limits, fallback = self.limits, self.place + 1 < self.models
        so_far = sum(failure.retried == self.place for failure in self.failures)
        if so_far >= limits.retries or (
            isinstance(error, ModelTimedOut) and (fallback or limits.outage)
        ):
            return None
        wait = retries.wait_before_retry(error, so_far)
        longest = LONGEST_QUICK_WAIT if fallback else limits.outage or LONGEST_RETRY_AFTER
        return None if wait is None or wait > longest else wait

    def _outage_wait(self, error: Exception, now: float) -> float | None:
        left = (self.failures[0].at if self.failures else now) + self.limits.outage - now
        rounds = sum(failure.delayed for failure in self.failures)
        # What one model asks for does not hold up the others.
        asked = (getattr(error, "retry_after", None) or 0) if self.models == 1 else 0
        if left <= 0 or asked > left:
            return None
        return max(min(retries.backoff(retries.FIRST_OUTAGE_STEP + rounds), left), asked)

    def _last_causes(self, failed: ModelAttemptFailed) -> dict[int, FailureCause]:
        """Why each model last failed, in the models' order."""
        places = [0, *(failure.next for failure in self.failures)]
        causes = zip(places, [*self.failures, failed], strict=True)
        return dict(sorted({place: failure.cause for place, failure in causes}.items()))
