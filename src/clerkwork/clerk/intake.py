"""Screen what comes in from outside before it is stored: arguments, replies, messages and reasons."""

from typing import TYPE_CHECKING, Any

from clerkwork.errors import SealError
from clerkwork.forms.question import Question
from clerkwork.forms.talk import is_conversation, sealed_line
from clerkwork.journal import attributes
from clerkwork.journal.database import Transaction
from clerkwork.journal.privacy import erased_secrets, secret_questions, shared_secrets
from clerkwork.journal.queries.secret_events import SecretEvent
from clerkwork.journal.queries.tables import RunRow
from clerkwork.runs.privacy import masked_attributes, wrapped_arguments
from clerkwork.runs.programs import Program, Target
from clerkwork.secrets.announced import has_a_password_shape, wrap_announced
from clerkwork.secrets.detect import is_secret_name
from clerkwork.secrets.known import KnownSecrets
from clerkwork.secrets.matching import SHORTEST_TRACED_SECRET
from clerkwork.secrets.redact import wrap_sensitive
from clerkwork.secrets.wrap import MASK, masked, secrets_in

if TYPE_CHECKING:
    from clerkwork.clerk.clerk import Clerk

# For how many seconds after its question closed unanswered the next line is taken for the secret.
LATE_SECRET_WINDOW = 15 * 60


async def secrets_of(clerk: "Clerk", run: RunRow) -> KnownSecrets:
    return KnownSecrets(await shared_secrets.of_run(clerk.database, run), clerk.redact)


async def reply(clerk: "Clerk", run: RunRow, given: Any) -> Any:
    """A JSON reply to a question. The function that asked still gets all of it."""
    given = wrap_sensitive(given, clerk.redact)
    if type(given) is bool or (type(given) is str and len(given) < SHORTEST_TRACED_SECRET):
        # A yes or a no hides nothing, so it takes neither a read nor the key.
        return given
    secrets = await secrets_of(clerk, run)
    return secrets.with_what_is_quoted(wrap_announced(secrets.wrap_quotes(given)))


async def message(clerk: "Clerk", run: RunRow, value: Any) -> Any:
    """A JSON value for a `receive`, which still gets all of it."""
    if value is None or type(value) is bool:
        return value
    (its_own := KnownSecrets()).learn(value)
    secrets = await secrets_of(clerk, run)
    return its_own.wrap_quotes(secrets.with_what_is_quoted(wrap_announced(secrets.wrap(value))))


async def reason(clerk: "Clerk", run: RunRow, text: str) -> str:
    """Why something was declined or cancelled. That works without the journal's key as well."""
    try:
        wrapped = wrap_announced(text)
        if wrapped is not text and not clerk.database.sealer.is_keyless:
            await clerk.database.write(erased_secrets.remember, run.number, [*secrets_in(wrapped)])
        return text and (await secrets_of(clerk, run)).redact_text(masked(wrapped))
    except SealError:
        return MASK


async def arguments(
    clerk: "Clerk", target: Target, values: dict[str, Any], conversation: Any
) -> tuple[dict[str, Any], KnownSecrets]:
    """What a run is started with. Hold the secrets until the run exists, so that they stay cached."""
    shared = None
    if isinstance(conversation, str) and conversation.isascii() and conversation.isprintable():
        shared = await shared_secrets.of_conversation(clerk.database, conversation)
    # No function needs an agent's message, so what `redact` removes from it is not kept.
    secrets = KnownSecrets(shared, None if target.kind == "agent" else clerk.redact)
    line = _typed(target, values) if shared is not None or target.kind == "agent" else None
    if shared is not None and shared.last_asked and line:
        name, text = line
        if await clerk.database.read(_is_late_secret, conversation, shared.last_asked, text):
            return values | {name: sealed_line(text)}, secrets
    if isinstance(target, Program):
        values = target.redact_arguments(values, clerk.redact)
    values = wrapped_arguments(target, values, secrets)
    if line and (wrapped := wrap_announced(values[line[0]])) is not values[line[0]]:
        can_do_without = target.kind == "agent" and clerk.database.sealer.is_keyless
        values = values | {line[0]: masked(wrapped) if can_do_without else wrapped}
    return values, secrets


def labels(batch: attributes.Batch, secrets: KnownSecrets) -> attributes.Changes:
    return masked_attributes(attributes.checked(batch), secrets)


async def is_late_secret(clerk: "Clerk", conversation: str, text: str) -> bool:
    """For a line that is about to be taken as the answer to some other question."""
    asked = (await shared_secrets.of_conversation(clerk.database, conversation)).last_asked
    return bool(asked and await clerk.database.read(_is_late_secret, conversation, asked, text))


def _typed(target: Target, values: dict[str, Any]) -> tuple[str, str] | None:
    """The argument that a line of a chat would be, if there is one."""
    if len(values) != 1 and target.kind != "agent":
        return None
    return next(((name, value) for name, value in values.items() if type(value) is str), None)


def _is_late_secret(tx: Transaction, conversation: str, asked: SecretEvent, text: str) -> bool:
    """Whether a secret was just asked for in vain, and this line could be that secret."""
    from clerkwork.forms.reading.understanding import gives_up

    if any(map(has_a_password_shape, text.split())) and secret_questions.just_took_words(
        tx, conversation, asked, LATE_SECRET_WINDOW
    ):
        return True
    missed = secret_questions.just_missed(tx, conversation, asked, LATE_SECRET_WINDOW)
    if missed is None or text.strip().casefold() == missed.request.strip().casefold():
        return False
    if gives_up(Question("missing", "", secret=True), text, in_chat=True):
        return False
    return not is_conversation(text) or is_secret_name(text.replace(" ", "_"))
