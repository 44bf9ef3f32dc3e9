"""A form: values on their way to satisfying a contract."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from clerkwork.contracts.contract import Contract
from clerkwork.contracts.limits import InputTooLarge, admitted
from clerkwork.contracts.schema.marked_fields import wrapped_at
from clerkwork.contracts.values import NotJson
from clerkwork.contracts.violations import nameable
from clerkwork.errors import ContractError, Declined, UsageError
from clerkwork.forms.locale import UNKNOWN, Locale
from clerkwork.forms.parsing.replies import Ambiguous, Unusable, as_json
from clerkwork.forms.planning.order import agenda
from clerkwork.forms.planning.planned import PlannedQuestion
from clerkwork.forms.planning.readings import (
    AS_TEXT,
    command_or_text,
    holds_free_text,
    in_full,
    picked_reading,
    which_reading,
)
from clerkwork.forms.planning.state import WANTED, FormState, step_back, stepped_back
from clerkwork.forms.question import SKIP, Question
from clerkwork.forms.verdicts import agreement
from clerkwork.forms.wording.messages import ENGLISH, language_of, say
from clerkwork.paths import ABSENT, Path, dotted
from clerkwork.secrets.wrap import MASK, Secret, revealed

# Each question of a run stores the trail, so it is kept short.
LONGEST_TRAIL = 20
_COMMANDS = {"back": "back", "undo": "back", "skip": "skip", "decline": "decline"}
_MOST_UNREADABLE = 50
# Replies to a question that is not known to have an answer, before the form gives up on it.
MOST_TRIES = 20
_MOST_PLACES_TRIED = 50


class Form:
    """Asks for what is missing or wrong. Immutable: `answer` returns a new form.

    `confirm` lists values that nobody has vouched for; each is put to the person.
    `language` is a tag such as `de` or `en-GB`, and `timezone` a name such as `Europe/Berlin`.
    """

    def __init__(
        self,
        contract: Contract,
        values: Mapping[str, Any] | None = None,
        *,
        confirm: Iterable[Path] = (),
        language: str | None = None,
        timezone: str | None = None,
    ) -> None:
        if not isinstance(contract, Contract):
            raise UsageError("A form takes a contract, as in `cw.Form(function.contract)`.")
        self.contract = contract
        self.locale = UNKNOWN if language is timezone is None else Locale.given(language, timezone)
        self.declined = False
        self._given = _first_state(values or {}, tuple(map(tuple, confirm)))
        self._trail: tuple[dict[str, Any], ...] = ()
        # By path, what stands between a question and its answer: a `trouble`, or `readings`.
        self._asides: dict[Path, dict[str, Any]] = {}
        self._tries: dict[Path, int] = {}

    @cached_property
    def _agenda(self) -> tuple[FormState, dict[Path, PlannedQuestion]]:
        if self.declined:
            return self._given, {}
        state, prompts = agenda(self.contract, self._given, self.locale)
        by_path: dict[Path, PlannedQuestion] = {}
        for prompt in prompts:
            by_path.setdefault(prompt.path, prompt)
        return state, by_path

    @property
    def values(self) -> dict[str, Any]:
        """The values so far, which are valid once there is no question. Raises `Declined`."""
        if self.declined:
            raise Declined(f"A question about `{self.contract.name}` was declined.")
        return self._agenda[0].values

    @cached_property
    def question(self) -> Question | None:
        """The next question, or None once the values are valid or the person has declined."""
        return next(map(self._put, self._agenda[1].values()), None)

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        """Every question that can be asked now, one for each place at most."""
        return tuple(map(self._put, self._agenda[1].values()))

    def _put(self, prompt: PlannedQuestion) -> Question:
        aside = self._aside_at(prompt)
        if "readings" in aside:
            return which_reading(prompt, aside["readings"], named="named" in aside)
        return prompt.question.again(aside["trouble"]) if aside else prompt.question

    def _aside_at(self, prompt: PlannedQuestion) -> dict[str, Any]:
        """One that was worded in another language is worded anew, as far as it can be."""
        aside, place = self._asides.get(prompt.path, {}), prompt.place
        if not aside or aside.get("language", ENGLISH) == language_of(self.locale):
            return aside
        if "trouble" in aside:
            return {"trouble": place.say("reply.unclear")}
        values = [value for value, _ in aside["readings"]]
        if "typed" in aside:
            return aside | {"readings": command_or_text(place, values[0])}
        return aside | {"readings": [[v, in_full(place, v)] for v in values], "advice": ""}

    # What a person can do

    def answer(self, reply: Any, to: Question | None = None) -> "Form":
        """Apply a reply to the next question, or to another of `questions`."""
        prompt = self._prompt(to)
        if reply == SKIP:
            return self._obeyed(prompt, "skip")
        form = self._answered(prompt, reply)
        is_command = isinstance(reply, str) and _command_in(reply.strip())
        return form if is_command else form._tried(prompt)

    def _answered(self, prompt: PlannedQuestion, reply: Any) -> "Form":
        try:
            reply = admitted(reply)
            if "readings" in (aside := self._aside_at(prompt)):
                return self._clarified(prompt, aside, reply)
            return self._replied(prompt, reply, expects_yes=prompt.kind == "confirm")
        except Ambiguous as doubt:
            return self._aside(prompt, readings=list(map(list, doubt.readings)), advice=str(doubt))
        except Unusable as trouble:
            return self._aside(prompt, trouble=str(trouble))
        except NotJson:
            return self._complain(prompt, "reply.not_json")
        except InputTooLarge:
            return self._complain(prompt, "reply.too_large")

    def _tried(self, prompt: PlannedQuestion) -> "Form":
        """Count a reply that was just applied, if its question may be one that has no answer."""
        tries, open_paths = self._tries, self._agenda[1]
        if open_paths and prompt.may_be_endless(is_still_open=prompt.path in open_paths):
            tries = tries | {prompt.path: tries.get(prompt.path, 0) + 1}
        if stuck := [
            path for path, count in tries.items() if count >= MOST_TRIES and path in open_paths
        ]:
            raise ContractError(
                f"No value that was given in {MOST_TRIES} tries satisfies "
                f"`{dotted(stuck[0]) or 'the input'}` of `{self.contract.name}`, and none is known "
                "that would. Check its schema, its rules and its validators."
            )
        kept = dict(list(tries.items())[-_MOST_PLACES_TRIED:])
        return self._but(_tries=kept, _agenda=self._agenda) if kept else self

    def give(self, path: Path, value: Any) -> "Form":
        """Take a JSON value from the person for any place, whether or not it was asked for."""
        form = self._moved(path, self._agenda[0].setting(path, admitted(value)))
        return form._tried(prompt) if (prompt := self._agenda[1].get(path)) else form

    def doubt(self, path: Path, readings: Sequence[tuple[Any, str]]) -> "Form":
        """Ask which value the person meant for a place. Each reading is a value and its words."""
        form = self._moved(path, self._agenda[0].reopening(path))
        aside = {"readings": list(map(list, readings)), "advice": "", "named": True}
        return form._aside_on(path, aside)

    def ask_again(self, reason: str, question: Question) -> "Form":
        """Put a question again as it was, after a reply that was no answer to it."""
        prompt = self._prompt(question)
        return self if self.says_back(prompt.path) else self._aside(prompt, trouble=reason)

    def says_back(self, path: Path) -> bool:
        """Whether the question about a place asks which reading of a reply was meant."""
        return "readings" in self._asides.get(path, {})

    def under(self, locale: Locale) -> "Form":
        """The same form, which words its questions and reads replies by this locale."""
        return self if locale == self.locale else self._but(locale=locale)

    def skip(self, to: Question | None = None) -> "Form":
        """Leave out an optional value. A question that cannot be skipped is asked again."""
        prompt = self._prompt(to)
        if prompt.place.exit is None:
            return self._complain(prompt, "reply.cannot_skip")
        return self._moved(prompt.path, prompt.place.exit.change(self._agenda[0]))

    def back(self) -> "Form":
        """Take back the last answer, even on a form that is complete or declined."""
        if self.declined or any("readings" in aside for aside in self._asides.values()):
            return self._but(declined=False, _asides={})
        if self._trail:
            state = stepped_back(self._agenda[0], self._trail[-1])
            return self._but(_given=state, _trail=self._trail[:-1], _asides={})
        return (
            self._complain(self._prompt(None), "reply.nothing_to_undo") if self.question else self
        )

    def decline(self) -> "Form":
        """Refuse to go on. The form asks no more, and its `values` raise `Declined`."""
        return self._but(_given=self._agenda[0], declined=True, _asides={})

    def _prompt(self, question: Question | None) -> PlannedQuestion:
        prompts = self._agenda[1]
        if not prompts:
            state = "was declined" if self.declined else "is complete. Read its `values`"
            raise UsageError(f"This form {state}.")
        if question is not None and tuple(question.path) not in prompts:
            raise UsageError("That question is not open. Answer one of this form's `questions`.")
        return next(iter(prompts.values())) if question is None else prompts[tuple(question.path)]

    def _replied(self, prompt: PlannedQuestion, reply: Any, *, expects_yes: bool) -> "Form":
        text = reply.strip() if isinstance(reply, str) else None
        if text is not None and (command := _command_in(text)):
            if not prompt.takes_text(reply):
                return self._obeyed(prompt, command)
            if text.startswith("/"):
                either = command_or_text(prompt.place, command)
                return self._aside(prompt, readings=either, advice="", typed=reply)
        try:
            value = prompt.read(reply)
        except Unusable:
            outer = prompt.path[:-1]
            if isinstance(reply, list) and self.contract.shape.at(outer).present.is_tuple:
                return self._moved(prompt.path, self._agenda[0].setting(outer, reply))
            if (text == "" or reply is None) and prompt.place.exit:
                return self.skip(prompt.question)
            if agreement(reply) is False and len(prompt.question.choices) == 1:
                raise Unusable(say("reply.no_other_way", self.locale)) from None
            raise
        if expects_yes and text and not isinstance(as_json(text), dict | list):
            self._doubt_free_text(prompt, value)
        return self._taken(prompt, value)

    def _doubt_free_text(self, prompt: PlannedQuestion, value: Any) -> None:
        """Where a yes was expected, a sentence is more likely a remark than a new value."""
        place = prompt.place
        if value == self._agenda[0].at(prompt.path) or not holds_free_text(prompt, value):
            return
        if place.is_secret or place.shape.holds_secrets:
            raise Unusable(place.say("approval.yes_or_no"))
        if not place.shape.accepts(value):
            raise Unusable(place.say("reply.unclear"))
        raise Ambiguous([(value, in_full(place, value))], "")

    def _obeyed(self, prompt: PlannedQuestion, command: str) -> "Form":
        form = self._but(_asides={p: a for p, a in self._asides.items() if p != prompt.path})
        if command == "skip":
            return form.skip(prompt.question)
        return form.back() if command == "back" else form.decline()

    def _clarified(self, prompt: PlannedQuestion, aside: dict[str, Any], reply: Any) -> "Form":
        """Take the reply to `Do you mean...?`. Anything but one of the readings is a new answer."""
        chosen = picked_reading(prompt, reply, aside["readings"])
        command = _command_in(reply.strip()) if isinstance(reply, str) else None
        if "typed" in aside:
            if chosen == AS_TEXT:
                return self._taken(prompt, prompt.read(aside["typed"]))
            if command or agreement(reply) or chosen is not ABSENT:
                return self._obeyed(prompt, command or aside["readings"][0][0])
        elif chosen is not ABSENT:
            return self._taken(prompt, chosen)
        elif command == "back":
            return self.back()
        if agreement(reply) is not None:
            raise Unusable(aside["advice"] or say("reply.ask_again", self.locale))
        return self._replied(prompt, reply, expects_yes=True)

    def _taken(self, prompt: PlannedQuestion, value: Any) -> "Form":
        state = prompt.apply(self._agenda[0], value)
        admitted(state.values)
        return self._moved(prompt.path, state)

    def _moved(self, path: Path, state: FormState) -> "Form":
        asides = {other: aside for other, aside in self._asides.items() if other != path}
        form = self._but(_given=state, _asides=asides)
        step = step_back(form._agenda[0], self._agenda[0])
        form._trail = (*self._trail, step)[-LONGEST_TRAIL:]
        return form

    def _complain(self, prompt: PlannedQuestion, code: str) -> "Form":
        return self._aside(prompt, trouble=say(code, self.locale))

    def _aside(self, prompt: PlannedQuestion, **aside: Any) -> "Form":
        return self._aside_on(prompt.path, aside)

    def _aside_on(self, path: Path, aside: dict[str, Any]) -> "Form":
        aside |= {"language": language_of(self.locale)}
        return self._but(_asides=self._asides | {path: aside}, _agenda=self._agenda)

    def _but(self, **changes: Any) -> "Form":
        form = copy.copy(self)
        for cached in ("_agenda", "question", "questions"):
            vars(form).pop(cached, None)
        vars(form).update(changes)
        return form

    # Across processes

    def snapshot(self) -> dict[str, Any]:
        """The form as JSON, with secrets wrapped. Runs store it, so `resume` must always read it."""
        state, open_paths = self._agenda
        more = {
            **state.extras(),
            "trail": [
                step | {"changes": list(map(self._wrapped, step["changes"]))}
                for step in self._trail
            ],
            "asides": [[list(p), aside] for p, aside in self._asides.items() if p in open_paths],
            "tries": [[list(path), count] for path, count in self._tries.items()],
            "declined": self.declined,
            "language": self.locale.language,
            "timezone": self.locale.timezone,
        }
        return {"values": self.contract.wrap_secrets(state.values)} | {
            k: v for k, v in more.items() if v
        }

    def _wrapped(self, change: list[Any]) -> Any:
        shape, (path, *value) = self.contract.shape.loose, change
        if nameable(shape, tuple(path)) != tuple(path):
            return Secret(revealed(change), MASK)
        return [path, *(wrapped_at(shape, tuple(path), v) for v in value)]

    @classmethod
    def resume(
        cls,
        contract: Contract,
        snapshot: Mapping[str, Any],
        *,
        language: str | None = None,
        timezone: str | None = None,
    ) -> "Form":
        """Go on from a snapshot, under a contract that may have changed since.

        The form keeps its language and its time zone, unless others are given.
        """
        stored, given = revealed(snapshot), Locale.given(language, timezone)
        return cls(contract)._but(
            locale=Locale(
                given.language or stored.get("language"),
                timezone=given.timezone or stored.get("timezone"),
            ),
            _tries={tuple(path): count for path, count in stored.get("tries", ())},
            declined=stored.get("declined", False),
            _given=FormState.of(stored["values"], stored),
            _trail=tuple(stored.get("trail", ())),
            _asides={tuple(path): aside for path, aside in stored.get("asides", ())},
        )


def _first_state(values: Any, unconfirmed: tuple[Path, ...]) -> FormState:
    """A value that JSON cannot hold, such as NaN, is asked for again."""
    state = FormState(values, unconfirmed)
    for _ in range(_MOST_UNREADABLE):
        try:
            plain = admitted(state.values)
        except NotJson as error:
            if state.at(error.path) is ABSENT or not error.path:
                raise UsageError(str(error)) from None
            state = state.setting(error.path, None).noting(error.path, WANTED)
            continue
        if not isinstance(plain, dict):
            raise UsageError("A form's values are a mapping from field to value.")
        return replace(state, values=dict(plain))
    raise UsageError("Many of the values are NaN, infinite or not valid Unicode. Clean them first.")


def _command_in(text: str) -> str | None:
    return _COMMANDS.get(text.removeprefix("/").lower()) if len(text) < 10 else None
