"""From files, URLs, package resources and text to one graph. Nothing a document names is fetched."""

import os
import re
from collections.abc import Iterable
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple, TypeAlias
from urllib.parse import urlsplit

import pyoxigraph
from pyoxigraph import Literal, NamedNode, Quad, RdfFormat

from clerkwork.fno.errors import DocumentError, DocumentNotFound
from clerkwork.fno.model import Constant
from clerkwork.fno.rdf.parser_limits import MOST_BYTES, refuse_runaway
from clerkwork.fno.rdf.vocabulary import FNO, OLD_FNO, PREFIXES, XSD, documents_in

Source: TypeAlias = str | bytes | os.PathLike[str] | Traversable
# An IRI, a blank node as `_:id`, or a literal.
Term: TypeAlias = str | Constant
Properties: TypeAlias = dict[str, list[Term]]

_TEXT_BASE = "urn:clerkwork:text/"
_ACCEPT = "text/turtle, application/ld+json, application/n-triples, application/rdf+xml, */*;q=0.1"
_PREFIX_OF = {namespace: prefix for prefix, namespace in PREFIXES.items()} | {OLD_FNO: "fno"}


class RdfDocument(NamedTuple):
    name: str
    data: bytes
    base: str = _TEXT_BASE
    folder: Path | None = None


class Graph:
    """Properties by subject, in document order. Known predicates are prefixed, as in `fno:name`."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.nodes: dict[str, Properties] = {}
        self._folders: dict[str, set[Path | None]] = {}
        # A document given twice would otherwise repeat its blank nodes, and so its edges.
        documents = {(d.data, d.base): d for source in sources for d in _documents(source)}
        for document in documents.values():
            self._add(_parsed(document), document.folder)

    def _add(self, quads: list[Quad], folder: Path | None) -> None:
        keys: dict[str, str] = {}
        properties: Properties = {}
        last = None
        for quad in quads:
            if (subject := quad.subject) != last:
                last, node = subject, str(_term(subject))
                properties = self.nodes.setdefault(node, {})
                self._folders.setdefault(node, set()).add(folder)
            predicate = quad.predicate.value
            key = keys.get(predicate) or keys.setdefault(predicate, _prefixed(predicate))
            properties.setdefault(key, []).append(_term(quad.object))

    def all(self, node: Term | None, key: str) -> list[Term]:
        properties = self.nodes.get(node) if isinstance(node, str) else None
        return list(dict.fromkeys(properties[key])) if properties and key in properties else []

    def one(self, node: Term | None, *keys: str) -> Term | None:
        """The first value of the first of `keys` that the node has."""
        if isinstance(node, str) and (properties := self.nodes.get(node)):
            for key in keys:
                if key in properties:
                    return properties[key][0]
        return None

    def text(self, node: Term | None, *keys: str) -> str:
        term = self.one(node, *keys)
        return term.text if isinstance(term, Constant) else term or ""

    def folder_of(self, *nodes: Term | None) -> Path | None:
        """The folder that every statement about these nodes comes from, if there is one."""
        folders = {f for n in nodes if isinstance(n, str) for f in self._folders.get(n, ())}
        return folders.pop() if len(folders) == 1 else None


def _prefixed(iri: str) -> str:
    cut = max(iri.rfind("#"), iri.rfind("/")) + 1
    return f"{prefix}:{iri[cut:]}" if (prefix := _PREFIX_OF.get(iri[:cut])) else iri


def _repaired(iri: str) -> str:
    """Read `xsd::string` as `xsd:string`, and the former FnO namespace as the present one."""
    return iri.replace(f"{XSD}:", XSD).replace(OLD_FNO, FNO)


def _term(term: object) -> Term:
    if isinstance(term, NamedNode):
        return _repaired(term.value)
    if isinstance(term, Literal):
        return Constant(term.value, _repaired(term.datatype.value))
    return str(term)


def path_of(location: str) -> Path:
    """A path, or a `file:` URL as one."""
    if not location.startswith("file:"):
        return Path(location)
    from urllib.request import url2pathname

    return Path(url2pathname(urlsplit(location).path))


def _documents(source: Source) -> list[RdfDocument]:
    try:
        return _documents_at(source)
    except FileNotFoundError:
        raise DocumentNotFound(f"There is no document {source!s}. Check the path.") from None
    except OSError as error:
        raise DocumentError(f"{source!s} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise DocumentError(f"A source is not a valid path or URL: {error}. Check it.") from None


def _documents_at(source: Source) -> list[RdfDocument]:
    if isinstance(source, bytes):
        return [RdfDocument("The text", source)]
    if isinstance(source, str):
        if "\n" in source or re.match(
            r"\ufeff?\s*([@<{]|\[\s*[{\]]|(?i:prefix|base)\s.*<|$)", source
        ):
            return [RdfDocument("The text", source.encode(errors="replace"))]
        if re.match(r"(?i)https?://", source):
            return [_fetched(source)]
        source = path_of(source)
    if not isinstance(source, os.PathLike | Traversable):
        raise DocumentError(
            f"A `{type(source).__name__}` is not a document. "
            "Give a path, a URL, a package resource or text, each as an argument of its own."
        )
    if not isinstance(source, os.PathLike):
        return [RdfDocument(str(source), source.read_bytes())]
    path = Path(source)
    return [_read(file) for file in (documents_in(path) if path.is_dir() else [path])]


def _read(path: Path) -> RdfDocument:
    place = path.parent.resolve() / path.name
    with path.open("rb") as file:
        size = min(path.stat().st_size or MOST_BYTES, MOST_BYTES)
        return RdfDocument(str(path), file.read(size + 1), place.as_uri(), place.parent)


def _fetched(url: str) -> RdfDocument:
    import httpx2

    parts = urlsplit(url)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    data = bytearray()
    try:
        with httpx2.stream(
            "GET", url, headers={"Accept": _ACCEPT}, follow_redirects=True, timeout=30
        ) as response:
            if not response.is_success:
                kind = DocumentNotFound if response.status_code in (404, 410) else DocumentError
                raise kind(f"{name} answered with status {response.status_code}. Check the URL.")
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MOST_BYTES:
                    break
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        raise DocumentError(f"{name} cannot be fetched: {error}. Check the URL.") from None
    return RdfDocument(name, bytes(data), name)


def _format_of(text: str) -> RdfFormat:
    """N-Triples is read as the Turtle that it also is."""
    if re.match(r"\s*(\{|\[\s*\{|\[\s*\]\s*$)", text):
        return RdfFormat.JSON_LD
    if re.match(r"\s*<(\?xml|!|[\w:.-]+\s)", text):
        return RdfFormat.RDF_XML
    return RdfFormat.TURTLE


def _parsed(document: RdfDocument) -> list[Quad]:
    if len(document.data) > MOST_BYTES:
        raise DocumentError(f"{document.name} is larger than {MOST_BYTES >> 20} MiB. Split it.")
    try:
        text = document.data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise DocumentError(f"{document.name} is not UTF-8 text. Save it as that.") from None
    format = _format_of(text)
    refuse_runaway(document.name, text, format)
    errors = []
    # Published Turtle often lacks its final dot.
    for ending in ("", "\n.") if format == RdfFormat.TURTLE else ("",):
        try:
            return list(
                pyoxigraph.parse(
                    text + ending,
                    format,
                    base_iri=document.base,
                    rename_blank_nodes=True,
                    lenient=True,
                )
            )
        except (SyntaxError, ValueError) as error:
            errors.append(str(error.args[0]).rstrip("."))
    fix = "Put the @context in the document" if "LoadDocument" in errors[0] else "Fix the syntax"
    raise DocumentError(f"{document.name} is not valid {format.name}: {errors[0]}. {fix}.")
