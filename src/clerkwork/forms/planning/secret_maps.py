"""A mapping whose keys are private is asked for whole, since a question about an entry would name it."""

from dataclasses import dataclass
from typing import Any

from clerkwork.contracts.schema.marked_fields import has_private_keys
from clerkwork.forms.parsing.replies import Unusable
from clerkwork.forms.planning.planned import Place, PlannedQuestion
from clerkwork.forms.planning.state import FormState
from clerkwork.forms.question import Question
from clerkwork.forms.wording.names import is_plural
from clerkwork.forms.wording.phrasing import sentences
from clerkwork.paths import ABSENT

_NOTATION = 'JSON: {"…": …}'


def is_secret_map(place: Place, value: Any) -> bool:
    shape = place.shape
    if not place.path or not place.root.holds_secrets:
        return False
    if has_private_keys(place.root.loose, place.path, value):
        return True
    needs_entries = shape.get("minProperties", 0) > len(shape.names)
    return needs_entries and place.is_secret and shape.types - {"null"} == {"object"}


@dataclass
class SecretMapQuestion(PlannedQuestion):
    def _question(self) -> Question:
        place = self.place
        count = 2 if is_plural(place.label, place.locale) else 1
        text = self._asking(place.say("ask.value", count=count))
        if self.kind == "correct":
            text = sentences(place.say("fault.unfit"), place.say("ask.again", count=count))
        return self._put(text, {"type": "string"}, _NOTATION, secret=True)

    def read(self, reply: Any) -> Any:
        if (whole := self._whole(reply)) is ABSENT:
            raise Unusable(self.place.say("fault.not_an_object"))
        return whole

    def apply(self, state: FormState, value: Any) -> FormState:
        return state.setting(self.path, value)
