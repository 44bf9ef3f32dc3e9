"""An API: its spec, its address, and the call of one operation."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urljoin, urlsplit

from clerkwork.errors import ClerkworkError, OutcomeUnknown, UsageError
from clerkwork.functions.calling import CallContext
from clerkwork.functions.function import Body
from clerkwork.remote.credentials import Credentials
from clerkwork.remote.errors import Key, RemoteError, RemoteSetupError
from clerkwork.remote.openapi.document import LARGEST_SPEC, OpenApiDocument
from clerkwork.remote.openapi.encoding import check_cannot_stray, encode, escaped
from clerkwork.remote.openapi.http import Http, Request
from clerkwork.remote.openapi.operations import Inputs, Operation
from clerkwork.remote.openapi.schemas import Schemas
from clerkwork.remote.openapi.security import Credential, Security
from clerkwork.remote.overlays import Offer
from clerkwork.remote.settings import ApiSettings

# RFC 9110, section 9.2.2.
IDEMPOTENT_METHODS = ("get", "head", "options", "put", "delete")
# TRACE is left out: it echoes credentials.
METHODS = (*IDEMPOTENT_METHODS, "post", "patch")


@contextmanager
def _reading() -> Iterator[None]:
    """A spec is read as if it were well formed, and this tells where it was not."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, RecursionError) as error:
        cause = (
            f"{error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        )
        raise UsageError(
            f"It breaks the OpenAPI format: {cause}. Check it with a validator."
        ) from None


class OpenApiService:
    def __init__(self, settings: ApiSettings, key: Key, folder: Path) -> None:
        self._key = key
        self._credentials = credentials = Credentials()
        self._url = settings.url and credentials.url(settings.url, (*key, "url"))
        self._headers = credentials.headers(settings.headers, (*key, "headers"))
        self._given = {
            name: credentials.filled(text, (*key, "credentials", name), secret=True)
            for name, text in settings.credentials.items()
        }
        self._http = Http(settings.timeout, credentials)
        # Every path of the spec by its method, imported or not.
        self._paths: dict[str, set[str]] = defaultdict(set)
        self._spec_url = ""
        if "://" in (spec := credentials.filled(settings.spec, (*key, "spec"))):
            self._spec_url = credentials.url(spec, (*key, "spec"))
        elif not (folder / spec).is_file():
            raise RemoteSetupError((*key, "spec"), f"There is no file {folder / spec}.")
        self._spec_path = folder / spec

    async def offers(self) -> list[Offer]:
        if (offers := self.offers_at_hand()) is not None:
            return offers
        with self._blaming_the_spec():
            return self._read(await self._http.download(self._spec_url, LARGEST_SPEC))

    def offers_at_hand(self) -> list[Offer] | None:
        if self._spec_url:
            return None
        with self._blaming_the_spec(), self._spec_path.open("rb") as file:
            return self._read(file.read(LARGEST_SPEC + 1))

    @contextmanager
    def _blaming_the_spec(self) -> Iterator[None]:
        try:
            yield
        except RemoteSetupError:
            raise
        except (ClerkworkError, OSError) as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) else error
            problem = self._credentials.scrub(f"The spec cannot be used. {cause}")
            raise RemoteSetupError((*self._key, "spec"), problem) from None

    def _read(self, data: bytes) -> list[Offer]:
        with _reading():
            self._document = document = OpenApiDocument(data)
            self._schemas = Schemas(document)
            key = (*self._key, "credentials")
            self._security = Security(document, self._given, self._credentials, key)
            return list(self._offers())

    def _offers(self) -> Iterator[Offer]:
        names: set[str] = set()
        for path, item in (self._document.root.get("paths") or {}).items():
            item = (self._document.resolved(item) if path.startswith("/") else None) or {}
            for method, spec in item.items():
                if method not in METHODS:
                    continue
                name = str(spec.get("operationId") or "")
                if not name or name in names:
                    words = re.findall(r"[^\W_]+", path.replace("{", "by_"))
                    name = "_".join([method, *words])
                names.add(name)
                self._paths[method.upper()].add(path)
                texts = dict.fromkeys(
                    str(spec[k]).strip() for k in ("summary", "description") if spec.get(k)
                )
                description = "\n\n".join(texts) or f"{method.upper()} {path}"
                prepare = partial(self._prepare, Operation(method.upper(), path), item, spec)
                yield Offer(name, description, method in IDEMPOTENT_METHODS, prepare)

    def _prepare(
        self, operation: Operation, item: dict[str, Any], spec: dict[str, Any]
    ) -> tuple[dict[str, Any], Body]:
        supplied = self._security.places | {("header", name.lower()) for name in self._headers}
        supplied |= {("query", name) for name in parse_qs(urlsplit(self._url or "").query)}
        with _reading():
            inputs = Inputs(self._document, self._schemas, operation, supplied)
            parameters = [*(item.get("parameters") or ()), *(spec.get("parameters") or ())]
            schema = inputs.schema(parameters, spec.get("requestBody"))
            servers = (
                spec.get("servers") or item.get("servers") or self._document.root.get("servers")
            )
            base = self._url or self._first_server(servers or [{"url": "/"}])
            return schema, partial(self._call, operation, base, self._security.for_operation(spec))

    def _first_server(self, servers: list[Any]) -> str:
        url: str = servers[0]["url"]
        for name, variable in (servers[0].get("variables") or {}).items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        url = urljoin(self._spec_url, url)
        if not re.fullmatch(r"https?://[^\s{}]+", url):
            raise RemoteSetupError(
                (*self._key, "url"), "The spec gives no whole address for the service. Set this."
            )
        return url

    async def _call(
        self,
        operation: Operation,
        base: str,
        credentials: list[Credential],
        values: dict[str, Any],
        call: CallContext,
    ) -> Any:
        path, query, headers, cookies, body = encode(operation, values)
        check_cannot_stray(path, operation.path, self._paths[operation.method])
        if operation.idempotency_header:
            headers[operation.idempotency_header] = call.idempotency_key
        headers |= self._headers
        for place, name, value in credentials:
            if place == "query":
                query.append(f"{escaped(name)}={escaped(value)}")
            elif place == "cookie":
                cookies.append(f"{name}={value}")
            else:
                headers[name] = value
        if cookies:
            headers["Cookie"] = "; ".join(cookies)
        (base, _, base_query), (path, _, fixed_query) = base.partition("?"), path.partition("?")
        whole_query = "&".join(filter(None, [base_query, fixed_query, *query]))
        url = base.rstrip("/") + path + (whole_query and f"?{whole_query}")
        try:
            result = await self._http.result(Request(operation.method, url, headers, body))
        except (RemoteError, OutcomeUnknown) as error:
            error.args = (self._credentials.scrub(str(error)),)
            raise error from None
        return self._credentials.scrub(result)

    async def aclose(self) -> None:
        await self._http.aclose()
