"""A `postgresql://` URL, with Clerkwork's two options taken out and its password kept quiet."""

import re
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from clerkwork.errors import UsageError

# Without these, a server that vanishes leaves a connection hanging for minutes.
_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "30000"}
_MALFORMED = (
    "The journal's URL is malformed. Write postgresql://user:password@host:port/database, "
    "with any `@`, `/`, `?` or `%` in the password percent-encoded."
)


class Address:
    """`?schema=NAME` chooses the schema; `?pooler=transaction` says that one stands in between."""

    def __init__(self, url: str) -> None:
        base, _, query = url.partition("?")
        options = dict(pair.partition("=")[::2] for pair in query.split("&") if pair)
        self.schema = unquote(options.pop("schema", "clerkwork"))
        pooler = options.pop("pooler", None)
        self.pooled = pooler is not None
        if not re.fullmatch(r"[a-z_][a-z0-9_]{0,47}", self.schema):
            raise UsageError("`schema` in the URL is 1 to 48 lower-case letters, digits or `_`.")
        if pooler not in (None, "transaction"):
            raise UsageError("The URL's `pooler` option is `pooler=transaction`, or left out.")
        try:
            parts = conninfo_to_dict(f"{base}?{'&'.join(map('='.join, options.items()))}")
        except (psycopg.Error, UnicodeError):
            raise UsageError(_MALFORMED) from None
        place = [str(parts.get(key) or "") for key in ("host", "port", "dbname")]
        # An unescaped password spills into these, which messages show.
        if "@" in "".join(place) or not re.fullmatch(r"[0-9,]*", place[1]):
            raise UsageError(_MALFORMED)
        self._password = str(parts.get("password") or "")
        self.conninfo = make_conninfo("", **(_DEFAULTS | parts))
        self.shown = f"postgresql://{place[0]}{place[1] and ':'}{place[1]}/{place[2]}"

    def without_password(self, text: str) -> str:
        return text.replace(self._password, "********") if self._password else text
