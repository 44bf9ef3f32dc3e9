"""A prompt is a question together with what its reply does to the form."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from clerkwork.contracts.schema.marked_fields import is_private
from clerkwork.contracts.schema.shapes import COMPOSITES, Shape, same, type_of
from clerkwork.forms.parsing.replies import Unusable, agreement, as_json, interpret, shown
from clerkwork.forms.planning.alternatives import is_leaf
from clerkwork.forms.planning.reply_schemas import choice_schema, discreet, reply_schema
from clerkwork.forms.planning.state import COUNT, FormState
from clerkwork.forms.question import Kind, Question
from clerkwork.forms.wording import phrasing
from clerkwork.forms.wording.phrasing import label, sentences
from clerkwork.paths import ABSENT, Path

Change: TypeAlias = Callable[[FormState], FormState]

MOST_COUNTED = 100


@dataclass(frozen=True)
class Exit:
    """What skipping does, and how a question offers it."""

    change: Change
    offer: str


@dataclass(frozen=True)
class Place:
    """Where a question is about. `reason` is why it follows from other values, if it does."""

    root: Shape
    path: Path
    shape: Shape
    exit: Exit | None = None
    reason: str = ""
    takes_null: bool = True

    @property
    def label(self) -> str:
        return label(self.root, self.path)

    @property
    def is_secret(self) -> bool:
        return is_private(self.root.loose, self.path)


@dataclass
class PlannedQuestion(ABC):
    place: Place
    kind: Kind

    @property
    def path(self) -> Path:
        return self.place.path

    @cached_property
    def question(self) -> Question:
        return replace(self._question(), can_skip=bool(self._offer()))

    @abstractmethod
    def _question(self) -> Question: ...

    def read(self, reply: Any) -> Any:
        """The value that a reply means. Raises `Unusable`."""
        return interpret(self.question, reply)

    @abstractmethod
    def apply(self, state: FormState, value: Any) -> FormState:
        """Take a value that `read` gave."""

    def takes_text(self, text: str) -> bool:
        """Whether `text` could be meant as the answer itself."""
        try:
            self.read(text)
        except Unusable:
            return False
        return True

    def _asking(self, question: str) -> str:
        return f"Since {self.place.reason}, {question}" if self.place.reason else question

    def _offer(self) -> str:
        offer = self.place.exit and self.place.exit.offer
        return f"Say /skip to {offer}." if offer else ""

    def _whole(self, reply: Any) -> Any:
        """A reply that is the JSON of the whole list or object, or else `ABSENT`."""
        if isinstance(reply, str) and reply.lstrip()[:1] in ("[", "{"):
            reply = as_json(reply)
        return reply if type_of(reply) in COMPOSITES & self.place.shape.types else ABSENT


@dataclass
class ValueQuestion(PlannedQuestion):
    """Asks for one value, or for a list of plain ones. `opening` replaces the usual first words."""

    given: Any = ABSENT
    opening: str = ""
    limits: dict[str, Any] = field(default_factory=dict)

    def _question(self) -> Question:
        secret = self.place.is_secret
        # What suits the field alone may not suit the rule that it is asked about.
        unsuited = ("default", "examples") if self.opening else ()
        schema = {k: v for k, v in reply_schema(self.place.shape).items() if k not in unsuited}
        schema = discreet(schema | self.limits) if secret else schema | self.limits
        text = sentences(self.opening, self._offer()) if self.opening else self._text(schema)
        return Question(self.kind, text, self.path, schema, tuple(schema.get("enum", ())), secret)

    def _text(self, schema: dict[str, Any]) -> str:
        shape, what = self.place.shape, self.place.label
        about = phrasing.description(shape, what)
        needs = phrasing.requirement(shape, about, self.place.is_secret)
        samples = phrasing.samples(schema.get("examples", ()))
        name = what.removeprefix("the ")
        if schema.get("type") == "boolean" and len(shape.choices or ()) != 1:
            wrong = "" if self.given is ABSENT else "I have one answer that I can't use."
            parts = [wrong, self._asking(f"{name}: yes or no?"), about]
        elif self.given is ABSENT:
            verb = "are" if phrasing.is_plural(what) else "is"
            parts = [self._asking(f"what {verb} {what}?"), about, needs, samples]
        elif bound := phrasing.broken_bound(shape, self.given, what):
            parts = [bound, "What should it be?"]
        else:
            bare = "" if about or samples else phrasing.last_resort(shape, self.given)
            wrong = phrasing.fault(shape, self.given, what)
            asks = f"What should {'they' if phrasing.is_plural(what) else 'it'} be?"
            parts = [wrong, about, needs, samples, bare, asks]
        if "default" in schema:
            parts.append(f"Leave it blank for the default, {phrasing.quoted(schema['default'])}.")
        return sentences(*parts, self._offer())

    def read(self, reply: Any) -> Any:
        shape = self.place.shape
        nullable = self.place.takes_null and "null" in shape.types and shape.accepts(None)
        if reply is None:
            if not nullable:
                raise Unusable("I do need a value here.")
            return None
        if isinstance(reply, str) and not reply.strip() and "default" in self.question.schema:
            return self.question.schema["default"]
        if reply == "" and self.question.schema.get("maxLength") == 0:
            return reply
        says_null = (
            nullable and isinstance(reply, str) and reply.strip().lower() in ("none", "null")
        )
        try:
            value = self._interpreted(reply)
        except Unusable:
            if says_null and is_leaf(shape):
                return None
            raise
        if says_null and not shape.accepts(value):
            return None
        self._refuse_again(value)
        return value

    def _interpreted(self, reply: Any) -> Any:
        shape, choices = self.place.shape, self.question.choices
        if len(choices) == 1 and choices[0] is not False and agreement(reply):
            return choices[0]
        if self.question.schema.get("format") in ("date-time", "time") and shape.accepts(reply):
            return reply
        if (
            (whole := self._whole(reply)) is not ABSENT
            and "string" not in shape.types
            and not choices
        ):
            return whole
        value = interpret(self.question, reply)
        # It may have been read as one type where the field wants another: a decimal as text, say.
        others = [shown(value)] if type(value) in (int, float) else []
        others += [reply.strip()] if isinstance(reply, str) and type(value) is not str else []
        if isinstance(reply, str) and re.search(r" |\\s", self.question.schema.get("pattern", "")):
            others.append(reply)
        return next(filter(shape.accepts, [value, *others]), value)

    def _refuse_again(self, value: Any) -> None:
        """A second wrong value would bring the same question back, so say what is new."""
        if self.kind == "correct" and not self.place.shape.accepts(value):
            bare = phrasing.last_resort(self.place.shape, value)
            if bare and bare not in self.question.text:
                raise Unusable(f"That does not fit either. {bare}")

    def takes_text(self, text: str) -> bool:
        try:
            return self.place.shape.accepts(self.read(text))
        except Unusable:
            return False

    def apply(self, state: FormState, value: Any) -> FormState:
        return state.setting(self.path, value)


@dataclass
class ConfirmQuestion(ValueQuestion):
    """Puts a value to the person, who says yes, no, or the right value."""

    def _question(self) -> Question:
        place, what = self.place, self.place.label
        is_plain = not place.shape.holds_secrets and not place.is_secret
        have = f"I have {phrasing.quoted(self.given) if is_plain else 'a value'} as {what}, but not from you."
        if isinstance(self.given, bool):
            self.opening = f"{have} Should it be yes or no?"
        elif can_be_typed(place.shape):
            self.opening = f"{have} Is it right? Say yes, or give {what}."
        else:
            return Question("confirm", f"{have} Is it right?", self.path, {"type": "boolean"})
        return super()._question()

    def read(self, reply: Any) -> Any:
        if isinstance(self.given, bool) or (agrees := agreement(reply)) is None:
            whole = ABSENT if can_be_typed(self.place.shape) else self._whole(reply)
            return super().read(reply) if whole is ABSENT else whole
        return self.given if agrees else ABSENT

    def apply(self, state: FormState, value: Any) -> FormState:
        if value is ABSENT:
            return state.reopening(self.path)
        return state.vouching(self.path) if value is self.given else state.setting(self.path, value)


def can_be_typed(shape: Shape) -> bool:
    """Whether it is a leaf, or a list of things that can be given as leaves."""
    shape = shape.present
    if is_leaf(shape):
        return True
    is_list = shape.types - {"null"} == {"array"} and not shape.alternatives and not shape.is_tuple
    return is_list and bool(phrasing.scalar_options(shape.child(0)))


@dataclass
class CountQuestion(PlannedQuestion):
    """Asks how long a list is, so that its items can be asked for one by one."""

    def _question(self) -> Question:
        shape, what = self.place.shape, self.place.label
        least = shape.get("minItems", 0)
        most = min(shape.get("maxItems", MOST_COUNTED + least), max(least, MOST_COUNTED))
        noun, of, owner = what.removeprefix("the ").partition(" of ")
        asks = f"how many {noun} are there{of and ' for '}{owner}?"
        if not phrasing.is_plural(what):
            asks = f"how many entries are there in {what}?"
        count = phrasing.count_in_words(shape)
        text = sentences(
            "I can't use what I have." if self.kind == "correct" else "",
            self._asking(asks),
            phrasing.description(shape, what),
            count and f"I can take {count}.",
            self._offer(),
        )
        return Question(
            self.kind, text, self.path, {"type": "integer", "minimum": least, "maximum": most}
        )

    def read(self, reply: Any) -> Any:
        if (whole := self._whole(reply)) is not ABSENT:
            return whole
        is_none = isinstance(reply, str) and reply.strip().lower() == "none"
        count = interpret(self.question, 0 if is_none else reply)
        least, most = self.question.schema["minimum"], self.question.schema["maximum"]
        if not least <= count <= most:
            raise Unusable(
                f"I can ask for {least} to {most} of them, or take the whole list as JSON."
            )
        return int(count)

    def apply(self, state: FormState, value: Any) -> FormState:
        if isinstance(value, list):
            return state.setting(self.path, value)
        picked = {p: note for p, note in state.notes.items() if p == self.path}
        state = state.setting(self.path, [])
        return replace(state, notes={**state.notes, **picked}).noting(self.path, COUNT, value)


@dataclass
class OptionQuestion(PlannedQuestion):
    """Offers a few ways on. `aliases` are other replies, such as titles, for the same choices."""

    text: str
    options: list[tuple[Any, Change]]
    aliases: dict[str, Any] = field(default_factory=dict)
    # The discriminator, where that is what is asked for.
    key: Path = ()
    takes_whole: bool = False

    @property
    def path(self) -> Path:
        return (*self.place.path, *self.key)

    def _question(self) -> Question:
        choices = [choice for choice, _ in self.options]
        text = sentences(self._asking(self.text), self._offer())
        return Question(self.kind, text, self.path, choice_schema(choices), tuple(choices))

    def read(self, reply: Any) -> Any:
        """Gives the choice, or a whole value inside a list of one."""
        titled = [{"const": choice, "title": alias} for alias, choice in self.aliases.items()]
        question = replace(self.question, schema=self.question.schema | {"oneOf": titled})
        try:
            return interpret(question, reply)
        except Unusable:
            whole = self._whole(reply) if isinstance(reply, str | list | dict) else reply
            if (
                not self.takes_whole
                or whole is ABSENT
                or (whole is None and not self.place.takes_null)
            ):
                raise
            if type_of(whole) not in COMPOSITES and not self.place.shape.accepts(whole):
                raise
            return [whole]

    def apply(self, state: FormState, value: Any) -> FormState:
        for choice, change in self.options:
            if same(choice, value):
                return change(state)
        return state.setting(self.place.path, value[0])


@dataclass
class NameQuestion(PlannedQuestion):
    """Asks what to call a new entry in a map."""

    taken: tuple[str, ...] = ()

    def _question(self) -> Question:
        names = self.place.shape.inner("propertyNames")
        schema: dict[str, Any] = {"type": "string", "minLength": 1} | reply_schema(names)
        if keyed := next(iter(self.place.shape.get("patternProperties", ())), None):
            schema.setdefault("pattern", keyed)
        free = [name for name in names.choices or () if name not in self.taken]
        schema |= {"enum": free} if free else {}
        text = sentences(
            f"I need another entry in {self.place.label}. What is its name?",
            f"It can be {phrasing.listed(map(shown, free))}."
            if free
            else phrasing.requirement(names),
            self._offer(),
        )
        return Question(self.kind, text, self.path, schema, tuple(schema.get("enum", ())))

    def apply(self, state: FormState, value: Any) -> FormState:
        shape, path = self.place.shape, (*self.path, value)
        if state.at(path) is not ABSENT:
            raise Unusable("There is one by that name already.")
        if shape.child(value).is_forbidden or not shape.inner("propertyNames").accepts(value):
            pattern = self.question.schema.get("pattern")
            raise Unusable(
                f"I can't use that name.{f' It must match {pattern} exactly.' if pattern else ''}"
            )
        return state.reopening(path)
