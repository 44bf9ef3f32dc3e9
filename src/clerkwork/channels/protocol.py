"""What a channel implements, and the messages that it takes in and sends out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clerkwork.channels.settings import Person, Texts, WrongSettings
from clerkwork.errors import ClerkworkError, NotFound
from clerkwork.forms.question import PERSON, ROLE_PREFIX, Question
from clerkwork.functions.calling import Operator, Principal
from clerkwork.journal.queries.state import RunState

if TYPE_CHECKING:
    from clerkwork.channels.inbox import Inbox


@dataclass(frozen=True, slots=True)
class Incoming:
    """A message from a person. It counts once for each `id` and `sender`."""

    id: str
    sender: str
    thread: str
    text: str
    # JSON that says where replies go. It comes back as `Outgoing.place`.
    place: Mapping[str, Any]
    # Whether the service has proved who the sender is. If not, they are a guest.
    verified: bool = True
    subject: str = ""
    # A message answers only a question that its sender could see. That is one whose `Outgoing.id`
    # is in `seen` or, without that, one that was sent before `written`, which defaults to now.
    seen: Sequence[str] | None = None
    written: float | None = None
    has_files: bool = False
    # If its text could not be decoded, the sender is told so and the agent gets nothing.
    is_readable: bool = True


class Button(NamedTuple):
    label: str
    # To be passed to `Inbox.click`.
    value: str


@dataclass(frozen=True, slots=True)
class Outgoing:
    """`text` and `subject` hold people's and models' words, so they must be shown as plain text."""

    # The same on every attempt.
    id: str
    kind: Literal["message", "question", "closed", "ending", "notice"]
    text: str
    # An `Incoming.place`, or else {"address": ...}.
    place: Mapping[str, Any] = field(default_factory=dict)
    subject: str = ""
    buttons: Sequence[Button] = ()
    # Where to answer. Whoever holds a private link can answer, without signing in.
    link: str | None = None
    link_is_private: bool = False
    language: str = "en"
    run: RunState | None = None
    question: Question | None = None
    # What became of a closed question, such as "approved", and who decided.
    outcome: str | None = None
    by: str | None = None


class TryLater(ClerkworkError):
    """Raise it from `send` to wait as long as the service asks. It does not count as a failure."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The service asks for a pause of {seconds:g} s.")
        self.seconds = seconds


class Undeliverable(ClerkworkError):
    """Raise it from `send` if no retry can help. Its message is logged."""


class Channel(BaseModel):
    """A subclass's own fields are its further keys under `[channels.NAME]`."""

    model_config = ConfigDict(extra="forbid")

    # Without buttons, approvals go by answer link.
    has_buttons: ClassVar[bool] = False
    # Whether an address takes one message at a time. If not, only those of one run wait in line.
    is_paced: ClassVar[bool] = False

    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,40}$")]
    # Whom senders talk to: by default the main agent, and with False nobody.
    agent: str | Literal[False] | None = None
    # By the sender's id in the service.
    people: dict[str, Person] = {}
    # Where the questions for each role, or for "operator", go.
    addresses: dict[str, Texts] = {}
    # The claim that holds a principal's address here, for what is said after they have left.
    follow_up: str | None = None
    # How many messages one sender may send in a day.
    per_day: Annotated[int, Field(gt=0)] | None = None

    def __init__(self, name: str, /, **settings: Any) -> None:
        try:
            super().__init__(**settings | {"name": name})
        except ValidationError as error:
            raise WrongSettings(name, error, type(self).model_fields.keys() - {"name"}) from None

    async def send(self, message: Outgoing) -> str | None:
        """Deliver a message, or raise. A question that gets a receipt is later given to `update`."""
        raise NotImplementedError

    async def update(self, receipt: str, message: Outgoing) -> None:
        """Show that the question with this receipt has closed."""

    async def receive(self, headers: Mapping[str, str], body: bytes, inbox: "Inbox") -> Any:
        """Verify a POST to `/channels/NAME`, or raise `NotAllowed`. Returns the reply's JSON."""
        raise NotFound(f"The channel `{self.name}` takes no requests.")

    async def listen(self, inbox: "Inbox") -> None:
        """Fetch messages until cancelled. If it raises, it is called again after a pause."""

    def split(self, text: str) -> list[str]:
        """A text as the messages that the service needs for it."""
        return [text]

    async def identify(self, sender: str) -> Principal:
        """Who a verified sender is."""
        person = self.people.get(sender, Person())
        kind = Operator if person.operator else Principal
        return kind(person.id or f"{self.name}:{sender}", person.roles)

    def addresses_of(self, audience: str) -> list[str]:
        """Where to send the questions for this audience, of any run."""
        if audience == PERSON:
            return []
        return self.addresses.get(audience.removeprefix(ROLE_PREFIX), [])

    def addresses_for_endings(self) -> list[str]:
        """Where to say that a run has ended."""
        return []
