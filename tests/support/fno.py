"""Small FnO documents, written as Turtle."""

from clerkwork.fno.rdf.vocabulary import GREL_NAMESPACES, PREFIXES

EX = "http://example.org/"
GREL = GREL_NAMESPACES[0]
HEAD = "".join(
    f"@prefix {prefix}: <{iri}> .\n" for prefix, iri in (PREFIXES | {"": EX, "grel": GREL}).items()
)


def document(*parts):
    return HEAD + "\n".join(parts) + "\n"


def function(name, inputs="", outputs="out"):
    """A port is `x`, `x:type` or, if optional, `x:type?`. It is :NAME_x, with the predicate :x."""
    lines, lists = [], []
    for ports in (inputs, outputs):
        members = []
        for port in ports.split():
            short, _, kind = port.rstrip("?").partition(":")
            kind = "rdf:List" if kind == "List" else f"xsd:{kind or 'any'}"
            required = str(not port.endswith("?")).lower()
            members.append(f":{name}_{short}")
            lines.append(
                f"{members[-1]} fno:predicate :{short} ; fno:type {kind} ; fno:required {required} ."
            )
        lists.append(" ".join(members))
    head = f":{name} a fno:Function ; fno:expects ( {lists[0]} ) ; fno:returns ( {lists[1]} ) ."
    return "\n".join([head, *lines])


def _name(word):
    return word if ":" in word else f":{word}"


def composition(owner, *edges):
    """Edges are `step.port > step.port` or `CONSTANT > step.port`. A bare `.port` is the owner's."""

    def end(text, is_source):
        step, _, port = text.partition(".")
        role = "functionOutput" if bool(step) == is_source else "functionParameter"
        return f"[ fnoc:constituentFunction {_name(step or owner)} ; fnoc:{role} {_name(port)} ]"

    links = []
    for edge in edges:
        source, target = edge.split(" > ")
        is_constant = source[0] in '"-0123456789'
        start = f"fnoc:mapFromTerm {source}" if is_constant else f"fnoc:mapFrom {end(source, True)}"
        links.append(f"[ {start} ; fnoc:mapTo {end(target, False)} ]")
    return f"[] a fnoc:Composition ; fnoc:composedOf {', '.join(links)} ."


def python(name, module, method=None, more=""):
    place = f'fnoi:file "{module}"' if module.endswith(".py") else f'fnoi:module "{module}"'
    implementation = f'[ a fnoi:PythonFunction ; {place} ; doap:name "{method or name}" ]'
    return (
        f"[] a fno:Mapping ; fno:function :{name} ; fno:implementation {implementation} ; {more} ."
    )


def java(name, class_name, method=None, location=""):
    page = f'doap:download-page "{location}"' if location else ""
    return (
        f'[] fno:function :{name} ; fno:methodMapping [ fnom:method-name "{method or name}" ] ; '
        f'fno:implementation [ a fnoi:JavaClass ; fnoi:class-name "{class_name}" ; {page} ] .'
    )


def chain(length):
    """:chain adds 1 to :n, `length` times over."""
    sources = [".n", *(f"s{i}.out" for i in range(length))]
    edges = [e for i in range(length) for e in (f"{sources[i]} > s{i}.a", f"1 > s{i}.b")]
    return document(
        ADD,
        function("chain", "n:integer"),
        *(f":s{i} fnoc:applies :add ." for i in range(length)),
        composition("chain", *edges, f"{sources[-1]} > .out"),
    )


ADD = function("add", "a:integer b:integer", "out:integer")
TIMES = function("times", "a:integer b:integer", "out:integer")
# (a + b) * 2
DOUBLED = function("doubled", "a:integer b:integer", "out:integer") + composition(
    "doubled", ".a > add.a", ".b > add.b", "add.out > times.a", "2 > times.b", "times.out > .out"
)
FACTORIAL = "\n".join(
    [
        function("is_zero", "n:integer"),
        function("factorial", "n:integer"),
        ":again fnoc:applies :factorial .",
        composition(
            "factorial",
            ".n > is_zero.n",
            "is_zero.out > grel:controls_if.grel:param_b",
            "1 > grel:controls_if.grel:param_true",
            ".n > add.a",
            "-1 > add.b",
            "add.out > again.n",
            ".n > times.a",
            "again.out > times.b",
            "times.out > grel:controls_if.grel:param_false",
            "grel:controls_if.grel:output_any > .out",
        ),
    ]
)
ARITHMETIC = {
    f"{EX}add": lambda a, b: a + b,
    f"{EX}times": lambda a, b: a * b,
    f"{EX}is_zero": lambda n: n == 0,
}
