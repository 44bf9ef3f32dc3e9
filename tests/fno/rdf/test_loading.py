import http.server
import json
import threading
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fno import ADD, ARITHMETIC, DOUBLED, EX, TIMES, composition, document, function, java

import clerkwork as cw
from clerkwork import fno
from clerkwork.fno.model import Description, Parameter

TEXT = document(ADD, TIMES, DOUBLED)


def doubled(*sources):
    return fno.load(*sources, bind=ARITHMETIC).execute(f"{EX}doubled", {f"{EX}a": "4", f"{EX}b": 1})


@pytest.fixture
def site():
    """Serves `pages`, and notes each path that is `asked` for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            self.send_response(
                302 if self.path == "/moved" else 200 if self.path in server.pages else 404
            )
            self.send_header("Location", "/functions")
            self.end_headers()
            self.wfile.write(server.pages.get(self.path, "").encode())

        def log_message(self, *_): ...

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.asked = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("format", ["turtle", "json-ld", "n-triples", "rdf-xml"])
def test_each_format_loads_from_text_and_from_a_windows_file(format, tmp_path):
    text = fno.load(TEXT).to_rdf(format=format)
    (file := tmp_path / "functions.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert [doubled(s) for s in (text, text.encode(), file, str(file), file.as_uri())] == [10] * 5


def test_compact_json_ld_loads():
    text = """{"@context": {"fno": "https://w3id.org/function/ontology#", "@base": "http://example.org/"},
      "@id": "add", "@type": "fno:Function", "fno:expects": {"@list": [
        {"fno:predicate": {"@id": "a"}}, {"fno:predicate": {"@id": "b"}, "fno:required": true}]}}"""
    assert fno.load(text, bind=ARITHMETIC).execute(f"{EX}add", {"a": 1, "b": 2}) == 3


def test_a_resource_in_a_zipped_package_loads(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        archive.writestr("package/functions.ttl", TEXT)
    assert doubled(zipfile.Path(tmp_path / "package.zip", "package/functions.ttl")) == 10


def test_a_document_given_twice_counts_once(tmp_path):
    (tmp_path / "functions.ttl").write_text(TEXT)
    assert doubled(tmp_path, tmp_path / "functions.ttl") == 10


def test_only_the_urls_that_the_caller_gives_are_fetched(site):
    site.pages["/functions"] = document(
        TEXT,
        f"<> <http://www.w3.org/2002/07/owl#imports> <{site.url}/more> .",
        function("far"),
        java("far", "com.example.Far", location=f"{site.url}/far.jar"),
    )
    assert doubled(f"{site.url}/moved") == 10
    with pytest.raises(fno.NoImplementation, match="locations"):
        fno.load(site.pages["/functions"]).execute(f"{EX}far")
    with pytest.raises(fno.DocumentError, match="@context in the document"):
        fno.load(f'{{"@context": "{site.url}/context", "@id": "a"}}')
    assert site.asked == ["/moved", "/functions"]


def test_an_error_names_a_url_without_its_credentials(site):
    with pytest.raises(fno.DocumentNotFound) as caught:
        fno.load(site.url.replace("//", "//ana:hunter2@") + "/gone?token=hunter2")
    assert "/gone" in str(caught.value) and "hunter2" not in str(caught.value)


def test_the_flaws_of_real_documents_do_no_harm():
    catalog = fno.load(
        document(
            ':add a fno:Function ; rdfs:label "Addition"^^xsd::string ; fno:expects ( :x :y ) .',
            ":x fno:predicate :a ; fno:type xsd::integer . :y fno:predicate :b .",
            ":elsewhere a fno:Function .",
            '[] fno:function :elsewhere ; fno:implementation [ a fnoi:NpmPackage ; doap:name "x" ] .',
            ":bare a fno:Function # and no final dot",
        ),
        bind=ARITHMETIC,
    )
    assert [d.name for d in catalog.descriptions.values()] == ["Addition", "elsewhere", "bare"]
    assert catalog.execute(f"{EX}add", {f"{EX}a": "1", f"{EX}y": 2}) == 3
    assert [type(problem) for problem in catalog.check()] == [fno.NoImplementation] * 2


def test_the_lib_vocabulary_warns():
    text = document(ADD, ':add lib:providedBy [ lib:class "Old" ; lib:method "plus" ] .')
    with pytest.warns(fno.FnoWarning, match="lib: vocabulary is deprecated"):
        catalog = fno.load(text, bind={"Old#plus": lambda a, b: a + b})
    assert catalog.execute(f"{EX}add", {"a": 1, "b": 2}) == 3


BAD = ":bad a fno:Function ; "
MAPPED = BAD + ". [] a fno:Mapping ; fno:function :bad ; "
NAMED = 'fno:methodMapping [ fnom:method-name "m" ]'
TO_OUT = "fnoc:mapTo [ fnoc:constituentFunction :bad ; fnoc:functionOutput :out ]"
EDGE = function("bad") + "[] fnoc:composedOf "
PARTIAL = ":bad fnoc:partiallyApplies :add ; fnoc:parameterBinding "
FAULTS = [
    (BAD + "fno:expects ( :p ) .", fno.MissingPart, "fno:predicate"),
    (BAD + "fno:expects :add_a .", fno.MalformedPart, "not a list"),
    (BAD + "fno:expects ( :add_a :add_a ) .", fno.MalformedPart, "twice"),
    (BAD + "fno:expects :l . :l rdf:first :add_a ; rdf:rest :l .", fno.MalformedPart, "twice"),
    (BAD + 'fno:expects ( [ fno:predicate "a" ] ) .', fno.MalformedPart, "without quotes"),
    (BAD + 'fno:expects ( [ fno:predicate :a ; fno:required "maybe" ] ) .', fno.MalformedPart, "true"),
    (MAPPED + f"{NAMED} .", fno.MissingPart, "fno:implementation"),
    (MAPPED + f"{NAMED} ; fno:implementation :code .", fno.MissingPart, "not described"),
    (MAPPED + f"{NAMED} ; fno:implementation [ a fnoi:JavaClass ] .", fno.MissingPart, "class-name"),
    (MAPPED + f"{NAMED} ; fno:implementation [ a fnoi:PythonFunction ] .", fno.MissingPart, "fnoi:module"),
    (MAPPED + 'fno:implementation [ fnoi:class-name "C" ] .', fno.MissingPart, "method-name"),
    (EDGE + f"[ {TO_OUT} ] .", fno.MissingPart, "fnoc:mapFrom"),
    (EDGE + f"[ {TO_OUT} ; fnoc:mapFrom [] ] .", fno.MissingPart, "constituentFunction"),
    (EDGE + f"[ {TO_OUT} ; fnoc:mapFrom [ fnoc:constituentFunction :add ] ] .", fno.MissingPart, "no port"),
    (EDGE + f"[ {TO_OUT} ; fnoc:mapFromTerm [] ] .", fno.MalformedPart, "literal"),
    (":bad a fnoc:PartiallyAppliedFunction .", fno.MissingPart, "partiallyApplies"),
    (PARTIAL + "[ fnoc:boundParameter :add_a ] .", fno.MissingPart, "boundToTerm"),
    (PARTIAL + "[ fnoc:boundToTerm 1 ] .", fno.MissingPart, "boundParameter"),
    (PARTIAL + "[ fnoc:boundToTerm 1 ; fnoc:boundParameter :c ] .", fno.UnknownParameter, "add_a"),
    (":bad fnoc:partiallyApplies :gone ; :a 1 .", fno.UnknownTarget, "gone"),
    (composition("bad", "1 > .out"), fno.MissingPart, "no fno:Function"),
]  # fmt: skip


@pytest.mark.parametrize(("fault", "kind", "words"), FAULTS)
def test_a_bad_function_has_its_own_error_and_spares_the_others(fault, kind, words):
    with pytest.warns(fno.UnusableFunctionWarning, match=f"<{EX}bad>"):
        catalog = fno.load(document(ADD, fault), bind=ARITHMETIC)
    assert catalog.execute(f"{EX}add", {"a": 1, "b": 2}) == 3
    with pytest.raises(kind, match=words) as caught:
        catalog.execute(f"{EX}bad")
    assert [str(problem) for problem in catalog.check()] == [str(caught.value)]
    with pytest.raises(kind):
        fno.load(document(ADD, fault), bind=ARITHMETIC, strict=True)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (document(":a :b ; ."), "line 15"),
        (TEXT.encode("utf-16"), "UTF-8"),
        ('{"a": ' * 5000 + "1" + "}" * 5000, "JSON-LD"),
        ('<!DOCTYPE r [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><r/>', "nested XML entity"),
        (document(":a :b " + "<<( :a :b " * 50_000), "quoted triples"),
        (["a.ttl"], "argument of its own"),
        ("x" * 5000, "cannot be read"),
        ('<!DOCTYPE r [<!ENTITY a ">&b;&b;">]><r/>', "nested XML entity"),
        (f'<!DOCTYPE r [<!ENTITY a "{"x" * 2000}">]><r>{"&a;" * 50_000}</r>', "long XML entity"),
        (json.dumps({"@context": {f"t{i}": f"t{i + 1}:x" for i in range(300)}}), "other terms"),
        (
            json.dumps({"@context": [{f"t{i}": {"@id": f"t{i + 1}"} for i in range(300)}]}),
            "other terms",
        ),
        ("a\0b", "not a valid path"),
        ("http://[", "not a valid path"),
    ],
    ids=range(13),
)
def test_an_unreadable_document_says_why(source, words):
    with pytest.raises(fno.DocumentError, match=words):
        fno.load(source)


def test_descriptions_need_no_rdf():
    ports = (
        Parameter("p1", "a", type="http://www.w3.org/2001/XMLSchema#integer"),
        Parameter("p2", "b"),
    )
    catalog = fno.load(Description(f"{EX}add", parameters=ports), document(TIMES), bind=ARITHMETIC)
    assert catalog.execute(f"{EX}add", {"a": "1", "b": 2}) == 3


@pytest.mark.filterwarnings("ignore::clerkwork.fno.FnoWarning")
@settings(max_examples=150)
@given(st.data())
def test_a_damaged_model_gives_only_our_own_errors(data):
    text = document(TEXT, ":inc fnoc:partiallyApplies :doubled ; :b 1 .", java("add", "C"))
    triples = [
        line.split(" ", 2) for line in fno.load(text).to_rdf(format="n-triples").splitlines()
    ]
    places = st.integers(0, len(triples) - 1)
    for at, other in data.draw(st.lists(st.tuples(places, places), min_size=1, max_size=4)):
        triples[at][2] = triples[other][2]
    del triples[data.draw(places)]
    catalog = fno.load("\n".join(map(" ".join, triples)), bind=ARITHMETIC)
    catalog.check()
    for iri in catalog:
        try:
            catalog.summary(iri), catalog.to_mermaid(iri), catalog[iri]
            catalog.execute(iri, {"a": 1, "b": 2})
        except cw.ClerkworkError as error:
            assert str(error).endswith((".", "?")) or isinstance(error, fno.ImplementationFailed)
