"""What documents are called, and the namespaces that they use."""

import re
from pathlib import Path

SUFFIXES = (".ttl", ".jsonld", ".nt", ".rdf")

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
XSD = "http://www.w3.org/2001/XMLSchema#"
FNO = "https://w3id.org/function/ontology#"
FNOI = "https://w3id.org/function/vocabulary/implementation#"
FNOM = "https://w3id.org/function/vocabulary/mapping#"
FNOC = "https://w3id.org/function/vocabulary/composition#"
DCTERMS = "http://purl.org/dc/terms/"
DOAP = "http://usefulinc.com/ns/doap#"
PROV = "http://www.w3.org/ns/prov#"
LIB = "http://example.com/library#"
OLD_FNO = "http://semweb.datasciencelab.be/ns/function#"
# For what FnO cannot say: `secret`, `idempotent`, `thrown` and `error`.
CW = "urn:clerkwork:vocabulary#"

GREL_NAMESPACES = (
    "http://users.ugent.be/~bjdmeest/function/grel.ttl#",
    "https://users.ugent.be/~bjdmeest/function/grel.ttl#",
    "http://semweb.mmlab.be/ns/grel#",
)

PREFIXES = {
    "rdf": RDF,
    "rdfs": RDFS,
    "xsd": XSD,
    "fno": FNO,
    "fnoi": FNOI,
    "fnom": FNOM,
    "fnoc": FNOC,
    "dcterms": DCTERMS,
    "doap": DOAP,
    "prov": PROV,
    "lib": LIB,
    "cw": CW,
}

ANY = XSD + "any"
STRING = XSD + "string"
LIST = RDF + "List"
SEQUENCE = RDF + "_nnn"


def expanded(term: str) -> str:
    """The IRI of a prefixed name such as `fno:name`. Any other IRI stays as it is."""
    prefix, _, name = term.partition(":")
    return PREFIXES[prefix] + name if prefix in PREFIXES else term


def end_of(iri: str) -> str:
    return iri.rstrip("#/:").rpartition("#")[2].rpartition("/")[2].rpartition(":")[2]


def identifier(iri: str) -> str:
    """The end of an IRI as a name that Python, forms and model providers all accept."""
    name = re.sub(r"\W", "_", end_of(iri), flags=re.ASCII)[:56]
    return name if name.isidentifier() else f"_{name}"


def documents_in(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("[!_.]*") if path.suffix.lower() in SUFFIXES)
    return sorted(path for path in found if path.is_file())
