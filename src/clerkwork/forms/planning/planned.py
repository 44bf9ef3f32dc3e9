"""A planned question is a question together with what its reply does to the form."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from clerkwork.contracts.schema.marked_fields import is_private
from clerkwork.contracts.schema.shapes import COMPOSITES, Shape, same, type_of
from clerkwork.forms.locale import Locale
from clerkwork.forms.parsing.expressions import with_name
from clerkwork.forms.parsing.grammar.field import NEARBY_KEYWORD, fields_of
from clerkwork.forms.parsing.replies import Unusable, as_json, interpret, shown
from clerkwork.forms.planning.alternatives import is_leaf
from clerkwork.forms.planning.reply_schemas import choice_schema, discreet, reply_schema
from clerkwork.forms.planning.state import COUNT, FormState
from clerkwork.forms.planning.witness import has_witness
from clerkwork.forms.question import Kind, Question
from clerkwork.forms.verdicts import agreement
from clerkwork.forms.wording import phrasing
from clerkwork.forms.wording.messages import language_of, listed, say
from clerkwork.forms.wording.names import is_plural, label
from clerkwork.forms.wording.notation import mentioned, shortened, written
from clerkwork.forms.wording.phrasing import sentences
from clerkwork.forms.wording.values import in_words
from clerkwork.paths import ABSENT, Path

Change: TypeAlias = Callable[[FormState], FormState]

MOST_COUNTED = 100


@dataclass(frozen=True)
class Exit:
    """What skipping does, and the sentence that offers it."""

    change: Change
    offer: str


@dataclass(frozen=True)
class Place:
    """Where a question is about. `reason` is why it follows from other values, if it does."""

    root: Shape
    path: Path
    shape: Shape
    locale: Locale
    exit: Exit | None = None
    reason: str = ""
    takes_null: bool = True

    @cached_property
    def label(self) -> str:
        return label(self.root, self.path, self.locale)

    def say(self, code: str, **values: Any) -> str:
        """A message in the form's language, whose `what` is this place."""
        return say(code, self.locale, what=self.label, **values)

    @property
    def is_secret(self) -> bool:
        return self.root.holds_secrets and is_private(self.root.loose, self.path)


@dataclass
class PlannedQuestion(ABC):
    place: Place
    kind: Kind

    @property
    def path(self) -> Path:
        return self.place.path

    @cached_property
    def question(self) -> Question:
        return self._question()

    @abstractmethod
    def _question(self) -> Question: ...

    def read(self, reply: Any) -> Any:
        """The value that a reply means. Raises `Unusable`."""
        return interpret(self.question, reply, self.place.locale)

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

    def may_be_endless(self, *, is_still_open: bool) -> bool:
        """Whether the reply just given may have failed because none can succeed."""
        return False

    def _put(
        self, text: str, schema: dict[str, Any], how: str = "", *, secret: bool = False
    ) -> Question:
        """The question, which ends in `how` and in the offer to skip."""
        offer = self.place.exit.offer if self.place.exit else ""
        how = sentences(how, offer)
        return Question(
            self.kind,
            sentences(text, how),
            self.path,
            schema,
            tuple(schema.get("enum", ())),
            secret,
            can_skip=bool(offer),
            language=language_of(self.place.locale),
            how=how,
        )

    def _asking(self, question: str) -> str:
        if not self.place.reason:
            return question
        return self.place.say("since.question", reason=self.place.reason, question=question)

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
    # More of the reply's schema, which takes a moment to find and is not shown.
    hints: Callable[[], dict[str, Any]] = dict

    def may_be_endless(self, *, is_still_open: bool) -> bool:
        if self.kind in ("missing", "confirm"):
            return False
        if not self.opening:
            return is_still_open and not has_witness(self.place.shape)
        # A rule that sets limits says what would do, though two such rules may take turns.
        return not (self.limits and is_still_open)

    def _question(self) -> Question:
        place, schema, how = self.place, self._schema(), ""
        if "default" in schema:
            default = mentioned(place.shape, schema["default"], place.locale)
            how = place.say("how.default", value=default)
        return self._put(self.opening or self._text(schema), schema, how, secret=place.is_secret)

    def _schema(self) -> dict[str, Any]:
        # What suits the field alone may not suit the rule that it is asked about.
        unsuited = ("default", "examples") if self.opening else ()
        schema = {k: v for k, v in reply_schema(self.place.shape).items() if k not in unsuited}
        return discreet(schema | self.limits) if self.place.is_secret else schema | self.limits

    def _text(self, schema: dict[str, Any]) -> str:
        place = self.place
        shape, what, locale = place.shape, place.label, place.locale
        about = phrasing.description(shape, what)
        if schema.get("type") == "boolean" and len(shape.choices or ()) != 1:
            wrong = "" if self.given is ABSENT else place.say("fault.flag")
            asks = say("ask.flag", locale, what=what.removeprefix("the "))
            return sentences(wrong, self._asking(asks), about)
        needs = phrasing.requirement(shape, about, place.is_secret, locale)
        samples = phrasing.samples(shape, schema.get("examples", ()), locale)
        count = 2 if is_plural(what, locale) else 1
        if self.given is ABSENT:
            asks = self._asking(place.say("ask.value", count=count))
            return sentences(asks, about, needs, samples)
        if bound := phrasing.broken_bound(shape, self.given, what, locale):
            return sentences(bound, place.say("ask.again", count=1))
        bare = "" if about or samples else phrasing.last_resort(shape, self.given, locale)
        wrong = phrasing.fault(shape, self.given, what, locale)
        return sentences(wrong, about, needs, samples, bare, place.say("ask.again", count=count))

    def read(self, reply: Any) -> Any:
        shape = self.place.shape
        nullable = self.place.takes_null and "null" in shape.types and shape.accepts(None)
        if reply is None:
            if not nullable:
                raise Unusable(self.place.say("reply.needs_value"))
            return None
        if isinstance(reply, str) and not reply.strip() and "default" in self.question.schema:
            return self.question.schema["default"]
        if reply == "" and self.question.schema.get("maxLength") == 0:
            return reply
        says_null = nullable and _is_one_of(reply, "none", "null", self.place.say("value.none"))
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
        hinted = replace(self.question, schema=self.question.schema | self.hints())
        value = interpret(hinted, reply, self.place.locale)
        # It may have been read as one type where the field wants another: a decimal as text, say.
        others = [shown(value)] if type(value) in (int, float) else []
        others += [reply.strip()] if isinstance(reply, str) and type(value) is not str else []
        if isinstance(reply, str) and re.search(r" |\\s", self.question.schema.get("pattern", "")):
            others.append(reply)
        return next(filter(shape.accepts, [value, *others]), value)

    def _refuse_again(self, value: Any) -> None:
        """A second wrong value would bring the same question back, so say what is new."""
        if self.kind == "correct" and not self.place.shape.accepts(value):
            bare = phrasing.last_resort(self.place.shape, value, self.place.locale)
            if bare and bare not in self.question.text:
                raise Unusable(sentences(self.place.say("reply.still_unfit"), bare))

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
        place, is_flag = self.place, isinstance(self.given, bool)
        self.opening = sentences(
            self._what_i_have(), place.say("confirm.flag" if is_flag else "confirm.right")
        )
        if not is_flag and not can_be_typed(place.shape):
            return self._put(self.opening, {"type": "boolean"})
        how = "" if is_flag else place.say("how.confirm")
        return self._put(self.opening, self._schema(), how, secret=place.is_secret)

    def _what_i_have(self) -> str:
        place, value = self.place, self.given
        if place.shape.holds_secrets or place.is_secret:
            return place.say("confirm.secret")
        if isinstance(value, dict | list):
            whole = in_words(place.shape, value, place.locale, is_inner=isinstance(value, dict))
            return place.say("confirm.value", value=shortened(whole, place.locale))
        said = mentioned(place.shape, value, place.locale)
        return place.say("confirm.value", value=f"{said} {self._unit_beside()}".rstrip())

    def _unit_beside(self) -> str:
        """Someone who wrote `$20` must see that they would agree to 20 EUR."""
        nearby = self.hints().get(NEARBY_KEYWORD)
        if nearby is None or nearby.is_summary or self.place.is_secret:
            return ""
        fields = fields_of(with_name(self._schema(), self.place.label))
        return nearby.text if any(f.kind == "number" and f.hints.is_measure for f in fields) else ""

    def read(self, reply: Any) -> Any:
        if isinstance(self.given, bool) or (agrees := agreement(reply)) is None:
            whole = ABSENT if can_be_typed(self.place.shape) else self._whole(reply)
            return super().read(reply) if whole is ABSENT else whole
        return self.given if agrees else ABSENT

    def apply(self, state: FormState, value: Any) -> FormState:
        if value is ABSENT:
            return state.reopening(self.path)
        return state.vouching(self.path) if value is self.given else state.setting(self.path, value)


def _is_one_of(reply: Any, *words: str) -> bool:
    return isinstance(reply, str) and reply.strip().lower() in map(str.lower, words)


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
        place, shape = self.place, self.place.shape
        least = shape.get("minItems", 0)
        most = min(shape.get("maxItems", MOST_COUNTED + least), max(least, MOST_COUNTED))
        asks = place.say("ask.count")
        if is_plural(place.label, place.locale):
            name, _, whole = place.label.removeprefix("the ").partition(" of ")
            code = "ask.count_named_for" if whole else "ask.count_named"
            asks = place.say(code, name=name, whole=whole)
        span = phrasing.count_in_words(shape, place.locale)
        text = sentences(
            place.say("fault.list") if self.kind == "correct" else "",
            self._asking(asks),
            phrasing.description(shape, place.label),
            span and place.say("needs.count", span=span),
        )
        return self._put(text, {"type": "integer", "minimum": least, "maximum": most})

    def read(self, reply: Any) -> Any:
        if (whole := self._whole(reply)) is not ABSENT:
            return whole
        is_none = _is_one_of(reply, "none", self.place.say("value.none"))
        count = super().read(0 if is_none else reply)
        least, most = self.question.schema["minimum"], self.question.schema["maximum"]
        if not least <= count <= most:
            raise Unusable(self.place.say("reply.count", least=least, most=most))
        return int(count)

    def apply(self, state: FormState, value: Any) -> FormState:
        if isinstance(value, list):
            return state.setting(self.path, value)
        picked = {p: note for p, note in state.notes.items() if p == self.path}
        state = state.setting(self.path, [])
        return replace(state, notes={**state.notes, **picked}).noting(self.path, COUNT, value)


@dataclass
class OptionQuestion(PlannedQuestion):
    """Offers a few ways on. The choices are the same in every language.

    `titles` holds the words that the text has for a choice, and `aliases` other replies for one.
    """

    text: str
    options: list[tuple[Any, Change]]
    titles: Sequence[str] = ()
    aliases: dict[str, Any] = field(default_factory=dict)
    # The discriminator, where that is what is asked for.
    key: Path = ()
    takes_whole: bool = False
    # Whether the form can come round to this question again, whichever way is taken.
    may_recur: bool = False

    def may_be_endless(self, *, is_still_open: bool) -> bool:
        return self.may_recur

    @property
    def path(self) -> Path:
        return (*self.place.path, *self.key)

    def _question(self) -> Question:
        choices = [choice for choice, _ in self.options]
        schema = choice_schema(choices)
        if self.titles and list(self.titles) != list(map(shown, choices)):
            pairs = zip(choices, self.titles, strict=True)
            schema["oneOf"] = [{"const": choice, "title": title} for choice, title in pairs]
        return self._put(self._asking(self.text), schema)

    def read(self, reply: Any) -> Any:
        """Gives the choice, or a whole value inside a list of one."""
        if "yes" in self.aliases and agreement(reply):
            return self.aliases["yes"]
        schema = self.question.schema
        titled = [{"const": choice, "title": alias} for alias, choice in self.aliases.items()]
        schema = schema | {"oneOf": [*titled, *schema.get("oneOf", ())]}
        try:
            return interpret(replace(self.question, schema=schema), reply, self.place.locale)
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

    def may_be_endless(self, *, is_still_open: bool) -> bool:
        return is_still_open

    def _question(self) -> Question:
        names = self.place.shape.inner("propertyNames")
        schema: dict[str, Any] = {"type": "string", "minLength": 1} | reply_schema(names)
        if keyed := next(iter(self.place.shape.get("patternProperties", ())), None):
            schema.setdefault("pattern", keyed)
        free = [name for name in names.choices or () if name not in self.taken]
        schema |= {"enum": free} if free else {}
        place, locale = self.place, self.place.locale
        needs = (
            place.say("needs.choices", choices=listed((written(n, locale) for n in free), locale))
            if free
            else phrasing.requirement(names, locale=locale)
        )
        return self._put(sentences(place.say("ask.name"), needs), schema)

    def apply(self, state: FormState, value: Any) -> FormState:
        shape, path = self.place.shape, (*self.path, value)
        if state.at(path) is not ABSENT:
            raise Unusable(self.place.say("reply.name_taken"))
        if shape.child(value).is_forbidden or not shape.inner("propertyNames").accepts(value):
            pattern = self.question.schema.get("pattern")
            needs = pattern and self.place.say("needs.pattern", pattern=f'"{pattern}"')
            raise Unusable(sentences(self.place.say("reply.name_unfit"), needs))
        return state.reopening(path)
