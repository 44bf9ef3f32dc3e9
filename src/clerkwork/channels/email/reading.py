"""A mail as an incoming message: who sent it, which thread it is in, and what it says."""

import hashlib
import re
import secrets
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import getaddresses

from clerkwork.channels.email.dmarc import passed_dmarc
from clerkwork.channels.email.quoting import own_words, text_of_html
from clerkwork.channels.protocol import Incoming

_ADDRESS = re.compile(r"[\w.!#$%&'*+/=?^`{|}~-]{1,64}@[a-z0-9.-]{1,130}", re.ASCII | re.IGNORECASE)
_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
# Our own ids name the thread and the message.
_OUR_ID = re.compile(r"<cw\.([0-9a-f]{24})\.([0-9a-f]{32})@")
_REFERENCES_KEPT = 20
_FORWARDED = re.compile(r"(?:fwd?|wg|tr|rv) ?:", re.IGNORECASE)
_REPLY = re.compile(r"(?:re|aw) ?:", re.IGNORECASE)
_TAG_END = r"(?: ?[:\]]| [-\N{EN DASH}(]| re:|$)"
_AWAY = re.compile(
    r"(?:(?:re|aw) ?: ?)*\[?(?:auto(?:matic|mated)?[- ]?(?:reply|response)"
    r"|out[- ]of[- ](?:the[- ])?office(?: (?:auto[- ]?)?reply| notice| notification)?"
    r"|automatische (?:rück)?antwort|abwesenheits(?:notiz|nachricht|benachrichtigung)"
    r"|respuesta autom[aá]tica|fuera de (?:la )?oficina"
    rf"|r[eé]ponse automatique|message d.absence|absen(?:ce|te?) du bureau){_TAG_END}",
    re.IGNORECASE,
)
# A person may give a first mail such a subject, so it counts only in a reply.
_ABSENT = re.compile(
    r"\[?(?:ooo|abwesen(?:d|heit|heitsmeldung)|außer haus|nicht im büro|ausente|absen(?:ce|te?))"
    + _TAG_END,
    re.IGNORECASE,
)
_ROBOT = re.compile(r"(?:mailer-daemon|postmaster|(?:do[-_.]?not|no)[-_.]?reply)(?:[-+].*)?@")
_AUTOMATIC_HEADERS = ("list-id", "list-unsubscribe", "x-autoreply", "x-autorespond")


def is_address(text: str) -> bool:
    """Only a plain address goes into a header. `=?` would start an encoded word there."""
    return bool(_ADDRESS.fullmatch(text)) and "=?" not in text


def message_id(thread: str, id: str, domain: str) -> str:
    return f"<cw.{thread}.{id}@{domain}>"


def read_mail(raw: bytes, own_address: str, server: str | None) -> Incoming | None:
    """None for a mail that no person wrote. Raises `ValueError` if it has no one sender."""
    mail = message_from_bytes(raw, policy=policy.default)
    subject = " ".join(str(mail.get("subject", "")).split())
    # A signed mail to someone else would pass DMARC here too, if they sent it on.
    is_for_us = own_address in _addresses(mail, "to") + _addresses(mail, "cc")
    if _is_automatic(mail) or _is_out_of_office(mail, subject, is_for_us):
        return None
    senders = _addresses(mail, "from")
    if len(senders) != 1 or not is_address(sender := senders[0]):
        raise ValueError("its From line does not hold one plain address")
    if sender == own_address or _ROBOT.match(sender):
        return None
    verified = bool(server and is_for_us and passed_dmarc(mail, server, sender.partition("@")[2]))
    earlier = list(dict.fromkeys(_ids(mail, "references") + _ids(mail, "in-reply-to")))
    own_id = _ids(mail, "message-id")[:1]
    id = "".join(own_id + _raw(mail, "date")) if own_id else hashlib.sha256(raw).hexdigest()
    ours = [found for each in earlier if (found := _OUR_ID.match(each))]
    thread = ours[-1][1] if ours else _new_thread([*earlier, *own_id, id][0], verified)
    body = _body(mail)
    text = (body or "").replace("\r\n", "\n").strip()
    # Some mail programs quote us and leave out the ids.
    quotes_us = ours or (_REPLY.match(subject) and own_address in text.lower())
    if quotes_us and not _FORWARDED.match(subject):
        text = own_words(text, getaddresses(_raw(mail, "from"))[0][0])
    chain = earlier + own_id
    references = chain[:1] + chain[1:][-_REFERENCES_KEPT:]
    return Incoming(
        id=_valid(id),
        sender=sender,
        thread=thread,
        text=_valid(text if ours else f"{subject}\n\n{text}".strip()),
        place={"address": sender, "thread": thread, "references": references},
        verified=verified,
        subject=_valid(subject[:200]),
        seen=[found[2] for found in ours],
        has_files=any(_is_a_file(part) for part in mail.walk()),
        is_readable=body is not None,
    )


def _new_thread(first_id: str, verified: bool) -> str:
    """A guest proves that a thread is theirs by quoting its name, which only our replies hold."""
    return hashlib.sha256(first_id.encode()).hexdigest()[:24] if verified else secrets.token_hex(12)


def _raw(mail: EmailMessage, name: str) -> list[str]:
    return [" ".join(value.split()) for key, value in mail.raw_items() if key.lower() == name]


def _addresses(mail: EmailMessage, name: str) -> list[str]:
    return [address.lower() for _, address in getaddresses(_raw(mail, name))]


def _ids(mail: EmailMessage, name: str) -> list[str]:
    return [id for id in _MESSAGE_ID.findall(" ".join(_raw(mail, name))) if "=?" not in id]


def _is_automatic(mail: EmailMessage) -> bool:
    """By RFC 3834, and by what lists and older responders send instead."""
    return (
        any(not re.match(r"no\b", each.lower()) for each in _raw(mail, "auto-submitted"))
        or any(
            p.lower() in ("bulk", "junk", "list", "auto_reply") for p in _raw(mail, "precedence")
        )
        or _raw(mail, "return-path")[:1] == ["<>"]
        or any(_raw(mail, name) for name in _AUTOMATIC_HEADERS)
        or mail.get_content_type() == "multipart/report"
    )


def _is_out_of_office(mail: EmailMessage, subject: str, is_for_us: bool) -> bool:
    """Exchange may also put `OOF` and `AutoReply` on a person's mail that came through a group."""
    suppressed = set(re.findall(r"\w+", " ".join(_raw(mail, "x-auto-response-suppress")).lower()))
    telling = {"all", "oof", "autoreply"} if is_for_us else {"all"}
    is_absent = _ids(mail, "in-reply-to") and _ABSENT.match(subject)
    return bool(suppressed & telling or _AWAY.match(subject) or is_absent)


def _body(mail: EmailMessage) -> str | None:
    """None if Python does not know its charset."""
    if (part := mail.get_body(("plain", "html"))) is None:
        return ""
    # What is labelled ASCII, or not at all, is often UTF-8, of which ASCII is a part.
    if part.get_content_charset() in (None, "us-ascii"):
        part.set_param("charset", "utf-8")
    try:
        text: str = part.get_content()
    except LookupError:
        return None
    return text_of_html(text) if part.get_content_subtype() == "html" else text


def _is_a_file(part: EmailMessage) -> bool:
    return part.is_attachment() and not part.get_content_subtype().endswith("-signature")


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode().replace("\0", "")
