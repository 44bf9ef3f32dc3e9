"""Descriptions as RDF."""

from collections.abc import Iterable, Sequence

import pyoxigraph
from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, Triple

from clerkwork.errors import UsageError
from clerkwork.fno.model import (
    JAVA,
    PYTHON,
    Application,
    Code,
    Composition,
    Constant,
    Description,
    End,
    Parameter,
    Placement,
)
from clerkwork.fno.rdf.documents import Term
from clerkwork.fno.rdf.vocabulary import ANY, PREFIXES, XSD, expanded

FORMATS = {
    "turtle": RdfFormat.TURTLE,
    "json-ld": RdfFormat.JSON_LD,
    "n-triples": RdfFormat.N_TRIPLES,
    "rdf-xml": RdfFormat.RDF_XML,
}
Said = dict[str, Term | Sequence[Term] | None]


def text(value: str | None) -> Constant | None:
    return Constant(value) if value else None


def flag(value: bool) -> Constant:
    return Constant(str(value).lower(), XSD + "boolean")


class Writer:
    """Collects statements. IRIs may be prefixed, as in `fno:name`."""

    def __init__(self) -> None:
        self._nodes: dict[str, Said] = {}
        self._blanks = 0

    def say(self, node: str, said: Said) -> str:
        self._nodes.setdefault(node, {}).update(said)
        return node

    def blank(self, said: Said) -> str:
        self._blanks += 1
        return self.say(f"_:n{self._blanks}", said)

    def listed(self, items: Sequence[Term]) -> str:
        rest = "rdf:nil"
        for item in reversed(items):
            rest = self.blank({"rdf:first": item, "rdf:rest": rest})
        return rest

    def serialised(self, format: str) -> str:
        if format.lower() not in FORMATS:
            raise UsageError(f"{format!r} is not a format. Choose from {', '.join(FORMATS)}.")
        nodes = sorted(self._nodes.items(), key=lambda node: node[0].startswith("_:"))
        triples = [
            Triple(_resource(node), _named(key), _object(term))
            for node, said in nodes
            for key, terms in said.items()
            for term in ([terms] if isinstance(terms, str | Constant) else terms or ())
        ]
        prefixes = {prefix: iri for prefix, iri in PREFIXES.items() if prefix != "lib"}
        data = pyoxigraph.serialize(triples, None, FORMATS[format.lower()], prefixes=prefixes)
        return (data or b"").decode()


def _named(iri: str) -> NamedNode:
    try:
        return NamedNode(expanded(iri))
    except ValueError as error:
        raise UsageError(f"<{iri}> cannot be written, since it is not an IRI: {error}.") from None


def _resource(name: str) -> NamedNode | BlankNode:
    # The prefix keeps an id that starts with a digit valid in RDF/XML.
    return BlankNode(f"b{name[2:]}") if name.startswith("_:") else _named(name)


def _object(term: Term) -> NamedNode | BlankNode | Literal:
    if isinstance(term, str):
        return _resource(term)
    return Literal(term.text.encode(errors="replace").decode(), datatype=_named(term.type))


def model_to_rdf(descriptions: Iterable[Description], format: str) -> str:
    writer = Writer()
    for description in descriptions:
        _function(writer, description)
    return writer.serialised(format)


def _function(writer: Writer, function: Description) -> None:
    iri = writer.say(
        function.iri,
        {
            "rdf:type": None,
            "fno:name": text(function.name),
            "dcterms:description": text(function.description),
        },
    )
    if function.application:
        _application(writer, iri, function.application)
        return
    inputs = [_parameter(writer, parameter, "fno:Parameter") for parameter in function.parameters]
    outputs = [_parameter(writer, output, "fno:Output") for output in function.outputs]
    lists = [[inputs[index] for index in overload] for overload in function.overloads] or [inputs]
    writer.say(
        iri,
        {
            "rdf:type": "fno:Function",
            "fno:expects": [writer.listed(members) for members in lists],
            "fno:returns": writer.listed(outputs),
            "cw:idempotent": flag(True) if function.idempotent else None,
        },
    )
    for code in function.code:
        _mapping(writer, function, code)
    if function.composition:
        _composition(writer, function.composition)


def _parameter(writer: Writer, parameter: Parameter, kind: str) -> str:
    said: Said = {
        "rdf:type": kind,
        "fno:name": text(parameter.name),
        "dcterms:description": text(parameter.description),
        "fno:predicate": parameter.predicate,
        "fno:type": parameter.type or ANY,
        "fno:required": flag(parameter.required),
    }
    marks = {"cw:secret": parameter.secret, "cw:thrown": parameter.thrown}
    return writer.say(parameter.iri, said | {key: flag(True) for key, on in marks.items() if on})


def _mapping(writer: Writer, function: Description, code: Code) -> None:
    container, location = text(code.container), text(code.location)
    implementation: Said
    if code.language == PYTHON:
        implementation = {"rdf:type": "fnoi:PythonFunction", "fnoi:module": container}
        implementation |= {"fnoi:file": location, "doap:name": text(code.method)}
    else:
        is_java = code.language == JAVA
        implementation = {
            "rdf:type": "fnoi:JavaClass" if is_java else code.language,
            "fnoi:class-name" if is_java else "doap:name": container,
            "doap:download-page": location,
        }
    method: Said = {"rdf:type": "fnom:StringMethodMapping", "fnom:method-name": text(code.method)}
    returns = [
        writer.blank(
            {
                "rdf:type": f"fnom:{'Exception' if output.thrown else 'Default'}ReturnMapping",
                "fnom:functionOutput": output.iri,
            }
        )
        for output in function.outputs
    ]
    writer.blank(
        {
            "rdf:type": "fno:Mapping",
            "fno:function": function.iri,
            "fno:implementation": writer.blank(implementation),
            "fno:methodMapping": writer.blank(method),
            "fno:parameterMapping": [_placement(writer, placed) for placed in code.placements],
            "fno:returnMapping": returns,
        }
    )


def _placement(writer: Writer, placed: Placement) -> str:
    position = None if placed.position is None else Constant(str(placed.position), XSD + "int")
    kinds = {
        "fnom:PositionParameterMapping": position,
        "fnom:PropertyParameterMapping": placed.keyword,
        "fnom:DefaultParameterMapping": placed.default,
        "fnom:ListMapping": placed.spread,
    }
    return writer.blank(
        {
            "rdf:type": [kind for kind, applies in kinds.items() if applies],
            "fnom:functionParameter": placed.parameter,
            "fnom:implementationParameterPosition": position,
            "fnom:implementationProperty": text(placed.keyword),
            "fnom:defaultValue": placed.default,
        }
    )


def _application(writer: Writer, iri: str, application: Application) -> None:
    if not application.bindings and not application.statements:
        writer.say(iri, {"fnoc:applies": application.target})
        return
    stated: dict[str, list[Term]] = {}
    for predicate, constant in application.statements:
        stated.setdefault(predicate, []).append(constant)
    bindings = [
        writer.blank({"fnoc:boundParameter": parameter, "fnoc:boundToTerm": constant})
        for parameter, constant in application.bindings
    ]
    writer.say(
        iri,
        {
            "rdf:type": "fnoc:PartiallyAppliedFunction",
            "fnoc:partiallyApplies": application.target,
            "fnoc:parameterBinding": bindings,
            **stated,
        },
    )


def _composition(writer: Writer, composition: Composition) -> None:
    def end(end: End) -> str:
        role = "fnoc:functionOutput" if end.is_output else "fnoc:functionParameter"
        return writer.blank({"fnoc:constituentFunction": end.function, role: end.port})

    edges = [
        writer.blank(
            {"fnoc:mapFrom": end(edge.source), "fnoc:mapTo": end(edge.target)}
            if isinstance(edge.source, End)
            else {"fnoc:mapFromTerm": edge.source, "fnoc:mapTo": end(edge.target)}
        )
        for edge in composition.edges
    ]
    writer.blank({"rdf:type": "fnoc:Composition", "fnoc:composedOf": edges})
