"""The email channel."""

import asyncio
import imaplib
import logging
import re
import ssl
from contextlib import suppress
from email import policy
from email.message import EmailMessage
from email.utils import formataddr, formatdate, parseaddr
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from clerkwork.channels.email.reading import is_address, message_id, read_mail
from clerkwork.channels.inbox import Inbox
from clerkwork.channels.planning import id_from
from clerkwork.channels.protocol import Channel, Outgoing, Undeliverable
from clerkwork.channels.settings import Person, is_loopback, require_extra
from clerkwork.channels.wording import phrase
from clerkwork.errors import ClerkworkError

LARGEST_MAIL = 25 * 2**20
_TIMEOUT = 30.0
_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}


class Email(Channel):
    """Without `imap` it only sends. Without `authserv_id` every sender is a guest."""

    # "Desk <desk@example.com>"
    address: str
    smtp: str
    imap: str | None = None
    username: str | None = None
    password: SecretStr | None = None
    mailbox: Annotated[str, Field(pattern=r"^[ !#-\[\]-~]+$")] = "INBOX"
    # The name that the receiving server gives itself in `Authentication-Results`.
    authserv_id: str | None = None
    poll: Annotated[float, Field(gt=0)] = 10.0
    # This ends a loop with a responder that does not say that it is one.
    per_day: Annotated[int, Field(gt=0)] | None = 50

    def model_post_init(self, context: Any) -> None:
        require_extra("aiosmtplib", "email", "An email channel")
        if self.imap and not self.password:
            raise ValueError("`imap` needs a `password`")

    @field_validator("address")
    @classmethod
    def _is_one_address(cls, text: str) -> str:
        if not is_address(parseaddr(text)[1]):
            raise ValueError('give one address, such as "Desk <desk@example.com>"')
        return text

    @field_validator("smtp", "imap")
    @classmethod
    def _is_a_server(cls, url: str | None, field: ValidationInfo) -> str | None:
        parts, kind = urlsplit(url or ""), field.field_name
        is_server = parts.scheme in (kind, f"{kind}s") and parts.hostname and parts.port != 0
        if url is not None and (not is_server or parts.username):
            raise ValueError(
                f"give {kind}s://HOST, or {kind}://HOST for STARTTLS, and perhaps :PORT"
            )
        return url

    @field_validator("people")
    @classmethod
    def _people_in_any_case(cls, people: dict[str, Person]) -> dict[str, Person]:
        return {address.lower(): person for address, person in people.items()}

    @field_validator("addresses")
    @classmethod
    def _are_addresses(cls, given: dict[str, list[str]]) -> dict[str, list[str]]:
        if not all(is_address(each) for addresses in given.values() for each in addresses):
            raise ValueError('give plain addresses, such as ["ana@example.com", "bo@example.com"]')
        return {role: [each.lower() for each in addresses] for role, addresses in given.items()}

    @property
    def _own_address(self) -> str:
        return parseaddr(self.address)[1].lower()

    # In

    async def listen(self, inbox: Inbox) -> None:
        while self.imap:
            imap = await asyncio.to_thread(self._open_mailbox, self.imap)
            try:
                while True:
                    found = await _ask(imap, "SEARCH", "UNSEEN", "UNFLAGGED")
                    for uid in sorted(map(int, (found[0] or b"").split())):
                        await self._take(imap, str(uid), inbox)
                    await asyncio.sleep(self.poll)
                    await asyncio.to_thread(imap.noop)
            except imaplib.IMAP4.abort:
                # Servers close connections that have lasted long.
                await asyncio.sleep(self.poll)
            finally:
                with suppress(OSError):
                    await asyncio.to_thread(imap.shutdown)

    def _open_mailbox(self, url: str) -> imaplib.IMAP4:
        server = urlsplit(url)
        host, port = str(server.hostname), server.port or _PORTS[server.scheme]
        imap: imaplib.IMAP4
        if server.scheme == "imaps":
            tls = ssl.create_default_context()
            imap = imaplib.IMAP4_SSL(host, port, ssl_context=tls, timeout=_TIMEOUT)
        else:
            imap = imaplib.IMAP4(host, port, _TIMEOUT)
        try:
            if server.scheme == "imap" and not is_loopback(host):
                imap.starttls(ssl.create_default_context())
            imap.login(*self._credentials())
            if imap.select(f'"{self.mailbox}"')[0] != "OK":
                raise imaplib.IMAP4.error
        except imaplib.IMAP4.error:
            imap.shutdown()
            raise ClerkworkError(
                f"{host} refused TLS, the `username` and `password`, or the `mailbox`."
            ) from None
        return imap

    def _credentials(self) -> tuple[str, str]:
        password = self.password.get_secret_value() if self.password else ""
        return self.username or self._own_address, password

    async def _take(self, imap: imaplib.IMAP4, uid: str, inbox: Inbox) -> None:
        """A mail is marked as read once it is stored. One that cannot be used is flagged."""
        reply = await _ask(imap, "FETCH", uid, f"(BODY.PEEK[]<0.{LARGEST_MAIL}>)")
        for _, raw in (each for each in reply if isinstance(each, tuple)):
            try:
                message = await asyncio.to_thread(
                    read_mail, raw, self._own_address, self.authserv_id
                )
            except Exception as error:
                # No mail, however broken, may hold up those behind it.
                problem = str(error) if type(error) is ValueError else "it cannot be read"
            else:
                is_taken = message is None or await inbox.message(message)
                problem = "" if is_taken else f"its sender has sent {self.per_day} in a day"
            if problem:
                warning = "The channel `%s` has flagged mail %s and left it unread, since %s."
                logging.getLogger("clerkwork").warning(warning, self.name, uid, problem)
            await _ask(imap, "STORE", uid, "+FLAGS", r"(\Flagged)" if problem else r"(\Seen)")

    # Out

    async def send(self, message: Outgoing) -> None:
        import aiosmtplib

        if not is_address(recipient := message.place["address"]):
            raise Undeliverable("The recipient is not one plain address.")
        server, secured = urlsplit(self.smtp), self.smtp.lower().startswith("smtps")
        is_local = is_loopback(server.hostname)
        mail = self._mail(message)
        client = aiosmtplib.SMTP(
            hostname=server.hostname,
            port=server.port or _PORTS[server.scheme],
            local_hostname=self._own_address.partition("@")[2],
            use_tls=secured,
            start_tls=not (secured or is_local),
            timeout=_TIMEOUT,
        )
        try:
            async with client:
                await client.ehlo()
                if self.password and client.supports_extension("auth"):
                    await client.login(*self._credentials())
                await client.sendmail(self._own_address, [recipient], mail)
        except aiosmtplib.SMTPRecipientsRefused as error:
            raise _refusal(error.recipients[0].code, is_about_the_mail=True) from None
        except aiosmtplib.SMTPResponseException as error:
            is_about_the_mail = isinstance(error, aiosmtplib.SMTPDataError)
            raise _refusal(error.code, is_about_the_mail=is_about_the_mail) from None

    def _mail(self, message: Outgoing) -> bytes:
        place, mail = message.place, EmailMessage()
        thread = place.get("thread") or id_from(message.id)[:24]
        mail["From"], mail["To"] = formataddr(parseaddr(self.address)), place["address"]
        mail["Subject"], mail["Date"] = _subject(message), formatdate(usegmt=True)
        mail["Message-ID"] = message_id(thread, message.id, self._own_address.partition("@")[2])
        if references := place.get("references"):
            mail["In-Reply-To"], mail["References"] = references[-1], " ".join(references)
        mail["Auto-Submitted"] = "auto-replied" if references else "auto-generated"
        mail["X-Auto-Response-Suppress"] = "All"
        link = (
            f"\n\n{phrase('answer_here', message.language)}\n{message.link}" if message.link else ""
        )
        mail.set_content(message.text + link, cte="quoted-printable")
        # Folding would turn a long id into encoded words, which mail programs do not match.
        return mail.as_bytes(policy=policy.SMTP.clone(max_line_length=900))


async def _ask(imap: imaplib.IMAP4, command: str, *arguments: str) -> list[Any]:
    status, reply = await asyncio.to_thread(imap.uid, command, *arguments)
    if status != "OK":
        raise ClerkworkError(f"The mailbox refused the command {command}.")
    return reply


def _subject(message: Outgoing) -> str:
    """A reply repeats its thread's subject, as one line in which nothing starts an encoded word."""
    subject = "".join(filter(str.isprintable, " ".join(message.subject.split())))
    if subject := re.sub(r"(?i)^(?:re: ?)+", "", subject).replace("=?", "= ?"):
        return f"Re: {subject}"
    return phrase("subject_question" if message.question else "subject_reply", message.language)


def _refusal(code: int, *, is_about_the_mail: bool) -> ClerkworkError:
    """A 5xx is final. If it is about our sign-in or our address, a change of settings mends it."""
    kind = Undeliverable if code >= 500 and is_about_the_mail else ClerkworkError
    return kind(f"The mail server answered with {code}.")
