"""From a graph to descriptions. A fault stays with the function that has it."""

from collections.abc import Iterator
from dataclasses import replace

from clerkwork.fno.datatypes import to_boolean, to_integer
from clerkwork.fno.errors import DescriptionError, MalformedPart, MissingPart
from clerkwork.fno.model import (
    JAVA,
    PYTHON,
    Application,
    Code,
    Composition,
    Constant,
    Description,
    Edge,
    End,
    Parameter,
    Placement,
    Realisation,
)
from clerkwork.fno.rdf.documents import Graph, Term
from clerkwork.fno.rdf.vocabulary import ANY, FNO, FNOC, FNOI, FNOM, PREFIXES, RDF, XSD, end_of

_FUNCTION_TYPES = (FNO + "Function", FNOC + "PartiallyAppliedFunction")
_FUNCTION_KEYS = frozenset(("fno:expects", "fnoc:applies", "fnoc:partiallyApplies"))
_NAMES = ("fno:name", "rdfs:label")
_COMMENTS = ("dcterms:description", "rdfs:comment")


class DescriptionReader:
    """`read` gives each function's description, or the error that stands in its way."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._parameters: dict[Term, Parameter] = {}
        self._mappings: dict[Term, list[str]] = {}
        self._compositions: dict[str, list[Realisation]] = {}
        self.deprecated: list[str] = []

    def read(self) -> Iterator[Description | DescriptionError]:
        functions: dict[str, None] = {}
        for node, properties in self._graph.nodes.items():
            types = properties.get("rdf:type", ())
            if not _FUNCTION_KEYS.isdisjoint(properties) or any(
                t in _FUNCTION_TYPES for t in types
            ):
                functions[node] = None
            elif "fno:function" in properties:
                for function in self._graph.all(node, "fno:function"):
                    self._mappings.setdefault(function, []).append(node)
            elif FNO + "Mapping" in types:
                yield MissingPart(
                    node, "This mapping has no fno:function. Name what it implements."
                )
            if "fnoc:composedOf" in properties:
                yield from self._note_composition(node)
        for iri in self._compositions.keys() - functions.keys():
            yield MissingPart(
                iri, "A composition defines it, but it is no fno:Function. Describe it."
            )
        for iri in functions:
            try:
                yield self._function(iri)
            except DescriptionError as error:
                yield error

    # Signatures

    def _function(self, iri: str) -> Description:
        graph = self._graph
        name, comment = graph.text(iri, *_NAMES) or end_of(iri), graph.text(iri, *_COMMENTS)
        if application := self._application(iri):
            return Description(iri, name, comment, realisations=(application,))
        lists = [self._listed(iri, "fno:expects", head) for head in graph.all(iri, "fno:expects")]
        parameters, overloads = _merged(list(dict.fromkeys(lists)) if len(lists) > 1 else lists)
        returns = graph.one(iri, "fno:returns")
        outputs = self._listed(iri, "fno:returns", returns) if returns else ()
        if thrown := self._thrown(iri):
            outputs = tuple(replace(o, thrown=True) if o.iri in thrown else o for o in outputs)
        realisations = (*self._all_code(iri), *self._compositions.get(iri, ()))
        idempotent = self._flag(iri, iri, "cw:idempotent", False)
        return Description(
            iri, name, comment, parameters, outputs, realisations, overloads, idempotent
        )

    def _listed(self, iri: str, key: str, cell: Term) -> tuple[Parameter, ...]:
        found: dict[str, Parameter] = {}
        while cell != RDF + "nil":
            member, rest = self._graph.one(cell, "rdf:first"), self._graph.one(cell, "rdf:rest")
            if not isinstance(member, str) or rest is None:
                raise MalformedPart(
                    iri, f"Its {key} is not a list of resources. Write `( :a :b )`."
                )
            if key == "fno:expects" and not self._graph.one(member, "fno:predicate"):
                raise MissingPart(iri, f"Its parameter <{member}> has no fno:predicate. Add one.")
            parameter, cell = self._parameter(iri, member), rest
            # This also ends a list that loops.
            if parameter.predicate in found:
                raise MalformedPart(
                    iri,
                    f"Its {key} has the predicate <{parameter.predicate}> twice. "
                    "Give each member its own.",
                )
            found[parameter.predicate] = parameter
        return tuple(found.values())

    def _parameter(self, iri: str, node: str) -> Parameter:
        if node not in self._parameters:
            graph = self._graph
            self._parameters[node] = Parameter(
                node,
                self._resource(iri, node, "fno:predicate", node),
                graph.text(node, *_NAMES) or end_of(self._shown(node, "fno:predicate")),
                self._resource(iri, node, "fno:type", ANY),
                self._flag(iri, node, "fno:required", True),
                graph.text(node, *_COMMENTS),
                self._flag(iri, node, "cw:secret", False),
                self._flag(iri, node, "cw:thrown", False),
            )
        return self._parameters[node]

    def _shown(self, node: str, key: str) -> str:
        return self._graph.text(node, key) or node if node.startswith("_:") else node

    def _resource(self, iri: str, node: Term, key: str, default: str | None = None) -> str:
        term = self._graph.one(node, key) or default
        if term is None:
            raise MissingPart(iri, f"{_called(iri, node)} has no {key}. Add one.")
        if isinstance(term, Constant):
            raise MalformedPart(
                iri, f"{_called(iri, node)} has text as its {key}. Write an IRI, without quotes."
            )
        return term

    def _flag(self, iri: str, node: str, key: str, default: bool) -> bool:
        try:
            return to_boolean(text) if (text := self._graph.text(node, key)) else default
        except ValueError:
            raise MalformedPart(
                iri, f"The {key} of <{node}> is not a boolean. Write true or false."
            ) from None

    def _constant(self, iri: str, node: Term, key: str) -> Constant:
        term = self._graph.one(node, key)
        if term is None:
            raise MissingPart(iri, f"{_called(iri, node)} has no {key}. Give it a value.")
        if isinstance(term, str) and term.startswith("_:"):
            raise MalformedPart(iri, f"A {key} is a blank node. Write a literal or an IRI.")
        return term if isinstance(term, Constant) else Constant(term, XSD + "anyURI")

    # Code

    def _thrown(self, iri: str) -> set[str]:
        graph = self._graph
        return {
            graph.text(node, "fnom:functionOutput")
            for mapping in self._mappings.get(iri, ())
            for node in graph.all(mapping, "fno:returnMapping")
            if FNOM + "ExceptionReturnMapping" in graph.all(node, "rdf:type")
        }

    def _all_code(self, iri: str) -> Iterator[Realisation]:
        provided = self._graph.all(iri, "lib:providedBy")
        if provided:
            self.deprecated.append(iri)
        for read, nodes in (
            (self._mapped, self._mappings.get(iri, ())),
            (self._provided, provided),
        ):
            for node in nodes:
                try:
                    yield read(iri, node)
                except DescriptionError as error:
                    yield error

    def _provided(self, iri: str, node: Term) -> Code:
        for key in ("lib:class", "lib:method"):
            if not self._graph.text(node, key):
                raise MissingPart(iri, f"Its lib:providedBy has no {key}. Add one.")
        texts = (
            self._graph.text(node, f"lib:{key}") for key in ("class", "method", "localLibrary")
        )
        container, method, location = texts
        return Code(JAVA, container, method, location, (), self._graph.folder_of(node))

    def _mapped(self, iri: str, mapping: Term) -> Code:
        graph = self._graph
        node = self._resource(iri, mapping, "fno:implementation")
        method_node = graph.one(mapping, "fno:methodMapping")
        method = graph.text(method_node, "fnom:method-name")
        language = self._language(iri, node)
        if language == PYTHON:
            container, location = graph.text(node, "fnoi:module"), graph.text(node, "fnoi:file")
            method = method or graph.text(node, "doap:name", "rdfs:label")
            if not container and not location:
                raise MissingPart(
                    iri, f"{_called(iri, node)} needs an fnoi:module or an fnoi:file."
                )
        else:
            container = graph.text(node, "fnoi:class-name")
            location = graph.text(node, "doap:download-page")
            if language == JAVA and not container:
                raise MissingPart(iri, f"{_called(iri, node)} has no fnoi:class-name. Add one.")
            container = container or graph.text(node, "doap:name")
        if not method and language in (JAVA, PYTHON):
            raise MissingPart(
                iri,
                f"{_called(iri, mapping)} names no method. "
                'Add `fno:methodMapping [ fnom:method-name "..." ]`.',
            )
        placed = (self._placement(iri, n) for n in graph.all(mapping, "fno:parameterMapping"))
        folder = graph.folder_of(mapping, node, method_node)
        return Code(language, container, method, location, tuple(filter(None, placed)), folder)

    def _language(self, iri: str, node: str) -> str:
        types = [str(kind) for kind in self._graph.all(node, "rdf:type")]
        if FNOI + "JavaClass" in types:
            return JAVA
        if FNOI + "PythonFunction" in types or FNOI + "PythonModule" in types:
            return PYTHON
        if others := [kind for kind in types if kind != FNO + "Implementation"]:
            return others[0]
        if self._graph.one(node, "fnoi:class-name"):
            return JAVA
        if self._graph.one(node, "fnoi:module", "fnoi:file"):
            return PYTHON
        raise MissingPart(
            iri,
            f"Its implementation <{node}> is not described. "
            "Make it an fnoi:PythonFunction or an fnoi:JavaClass.",
        )

    def _placement(self, iri: str, node: Term) -> Placement | None:
        """None for the empty parameter mappings that published documents are full of."""
        graph = self._graph
        position = graph.text(node, "fnom:implementationParameterPosition")
        keyword = graph.text(node, "fnom:implementationProperty") or None
        has_default = graph.one(node, "fnom:defaultValue") is not None
        default = self._constant(iri, node, "fnom:defaultValue") if has_default else None
        spread = FNOM + "ListMapping" in graph.all(node, "rdf:type")
        if not (position or keyword or default or spread):
            return None
        parameter = self._resource(iri, node, "fnom:functionParameter")
        try:
            index = to_integer(position) if position else None
        except ValueError:
            raise MalformedPart(
                iri, f"The position of <{parameter}> is not a whole number. Count from 1."
            ) from None
        return Placement(parameter, index, keyword, default, spread)

    # Functions made of functions

    def _application(self, iri: str) -> Application | None:
        graph = self._graph
        if graph.one(iri, "fnoc:applies"):
            targets = graph.all(iri, "fnoc:applies")
            if len(targets) > 1:
                raise MalformedPart(iri, "It applies several functions. Give each its own alias.")
            return Application(self._resource(iri, iri, "fnoc:applies"))
        is_partial = FNOC + "PartiallyAppliedFunction" in graph.all(iri, "rdf:type")
        if not is_partial and not graph.one(iri, "fnoc:partiallyApplies"):
            return None
        bindings = tuple(
            (
                self._resource(iri, node, "fnoc:boundParameter"),
                self._constant(iri, node, "fnoc:boundToTerm"),
            )
            for node in graph.all(iri, "fnoc:parameterBinding")
        )
        statements = tuple(
            (key, term if isinstance(term, Constant) else Constant(term, XSD + "anyURI"))
            for key in graph.nodes[iri]
            for term in graph.all(iri, key)
            if key.partition(":")[0] not in PREFIXES and not str(term).startswith("_:")
        )
        return Application(self._resource(iri, iri, "fnoc:partiallyApplies"), bindings, statements)

    def _note_composition(self, node: str) -> Iterator[DescriptionError]:
        graph = self._graph
        links = graph.all(node, "fnoc:composedOf")
        owners = self._owners(links)
        if not owners:
            yield MissingPart(
                node,
                "This composition defines no function. Map something to that function's output.",
            )
        for iri in owners:
            found = self._compositions.setdefault(iri, [])
            try:
                if len(owners) > 1:
                    raise MalformedPart(
                        iri,
                        f"{_called(iri, node)} maps to the outputs of <{'>, <'.join(owners)}>. "
                        "Give each function a composition with an IRI of its own.",
                    )
                found.append(Composition(tuple(self._edge(iri, link) for link in links)))
            except DescriptionError as error:
                found.append(error)

    def _owners(self, links: list[Term]) -> list[str]:
        """Whose output is a target or, failing that, whose parameter is a source."""
        graph = self._graph
        for side, port in (
            ("fnoc:mapTo", "fnoc:functionOutput"),
            ("fnoc:mapFrom", "fnoc:functionParameter"),
        ):
            ends = [end for link in links if graph.one(end := graph.one(link, side), port)]
            names = (graph.text(end, "fnoc:constituentFunction") for end in ends)
            if owners := list(dict.fromkeys(filter(None, names))):
                return owners
        return []

    def _edge(self, iri: str, link: Term) -> Edge:
        target = self._end(iri, link, "fnoc:mapTo")
        if self._graph.one(link, "fnoc:mapFromTerm") is None:
            return Edge(self._end(iri, link, "fnoc:mapFrom"), target)
        return Edge(self._constant(iri, link, "fnoc:mapFromTerm"), target)

    def _end(self, iri: str, link: Term, side: str) -> End:
        ends = self._graph.all(link, side)
        if len(ends) != 1:
            kind = MalformedPart if ends else MissingPart
            raise kind(iri, f"An edge of its composition has {len(ends)} {side}. Give it one.")
        function = self._resource(iri, ends[0], "fnoc:constituentFunction")
        if self._graph.one(ends[0], "fnoc:functionOutput"):
            return End(function, self._resource(iri, ends[0], "fnoc:functionOutput"), True)
        if not self._graph.one(ends[0], "fnoc:functionParameter"):
            raise MissingPart(
                iri,
                f"A {side} of <{function}> names no port. "
                "Add an fnoc:functionParameter or an fnoc:functionOutput.",
            )
        return End(function, self._resource(iri, ends[0], "fnoc:functionParameter"))


def _called(iri: str, node: Term) -> str:
    if node == iri:
        return "It"
    return "A node in its description" if str(node).startswith("_:") else f"<{node}>"


def _merged(
    lists: list[tuple[Parameter, ...]],
) -> tuple[tuple[Parameter, ...], tuple[tuple[int, ...], ...]]:
    """Several `fno:expects` lists are overloads of one function."""
    if len(lists) < 2:
        return (lists[0] if lists else ()), ()
    parameters = tuple(dict.fromkeys(parameter for listed in lists for parameter in listed))
    return parameters, tuple(tuple(map(parameters.index, listed)) for listed in lists)
