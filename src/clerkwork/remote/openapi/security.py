"""Which credential goes where, by the spec's security schemes."""

import base64
from typing import Any, NamedTuple

from clerkwork.remote.credentials import Credentials, check_header
from clerkwork.remote.errors import Key, RemoteSetupError
from clerkwork.remote.openapi.document import OpenApiDocument
from clerkwork.suggestions import suggestion


class Credential(NamedTuple):
    place: str
    name: str
    value: str


class Security:
    def __init__(
        self, document: OpenApiDocument, given: dict[str, str], credentials: Credentials, key: Key
    ) -> None:
        declared = (document.root.get("components") or {}).get("securitySchemes") or {}
        schemes = {name: document.resolved(scheme) for name, scheme in declared.items()}
        self._default = document.root.get("security")
        self._by_scheme: dict[str, Credential] = {}
        for name, value in given.items():
            if name not in schemes:
                hint = suggestion(
                    name, schemes, "" if schemes else "Send it with `headers` instead.", most=20
                )
                raise RemoteSetupError(
                    (*key, name), f"The spec has no such security scheme. {hint}"
                )
            self._by_scheme[name] = credential = _placed(schemes[name], value, (*key, name))
            credentials.add(value)
            credentials.add(credential.value.rpartition(" ")[2])
        # Where keys go. A parameter in the same place is not for a model to fill.
        self.places = {
            (s["in"], s["name"].lower() if s["in"] == "header" else s["name"])
            for s in schemes.values()
            if s.get("type") == "apiKey"
        }

    def for_operation(self, operation: dict[str, Any]) -> list[Credential]:
        """The first of the operation's alternatives that is given in full."""
        alternatives = operation.get("security", self._default)
        if alternatives is None:
            # Many specs declare a scheme and never say where it applies.
            return list(self._by_scheme.values())
        for schemes in alternatives:
            if schemes and all(name in self._by_scheme for name in schemes):
                return [self._by_scheme[name] for name in schemes]
        return []


def _placed(scheme: dict[str, Any], value: str, key: Key) -> Credential:
    match scheme.get("type"), str(scheme.get("scheme", "")).lower():
        case "apiKey", _:
            credential = Credential(scheme["in"], scheme["name"], value)
        case "http", "basic":
            if ":" not in value:
                raise RemoteSetupError(key, 'Basic authentication takes "${USER}:${PASSWORD}".')
            encoded = base64.b64encode(value.encode()).decode()
            credential = Credential("header", "Authorization", f"Basic {encoded}")
        case ("http", "bearer") | ("oauth2" | "openIdConnect", _):
            token = value.removeprefix("Bearer ")
            credential = Credential("header", "Authorization", f"Bearer {token}")
        case _:
            raise RemoteSetupError(
                key, "This scheme is not an API key, bearer token or basic login."
            )
    if credential.place != "query":
        check_header(credential.name, credential.value, key)
    return credential
