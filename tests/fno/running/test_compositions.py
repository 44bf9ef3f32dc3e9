import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fno import (
    ADD,
    ARITHMETIC,
    DOUBLED,
    EX,
    FACTORIAL,
    TIMES,
    chain,
    composition,
    document,
    function,
)

import clerkwork as cw
from clerkwork import fno


def load(*parts, bind=None, **options):
    return fno.load(document(ADD, TIMES, *parts), bind=ARITHMETIC | (bind or {}), **options)


def test_one_plan_serves_many_threads():
    catalog = load(DOUBLED)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: catalog.execute(f"{EX}doubled", {"a": n, "b": 1}), range(2000))
    assert list(results) == [2 * (n + 1) for n in range(2000)]


def test_side_steps_run_only_under_debug_and_then_in_nested_compositions_too():
    noted = []
    catalog = load(
        function("note", "x"),
        function("inner", "n") + composition("inner", ".n > .out", '"inner" > note.x'),
        function("outer", "n") + composition("outer", ".n > inner.n", "inner.out > .out"),
        bind={f"{EX}note": noted.append},
    )
    for debug, expected in ((False, []), (True, ["inner"]), (False, ["inner"])):
        assert catalog.execute(f"{EX}outer", {"n": 1}, debug=debug) == 1
        assert noted == expected


def test_a_composition_without_outputs_takes_all_its_steps():
    noted = []
    parts = function("note", "x", ""), function("f", "n", ""), composition("f", ".n > note.x")
    assert load(*parts, bind={f"{EX}note": noted.append}).execute(f"{EX}f", {"n": 1}) is None
    assert noted == [1]


def test_several_outputs_and_several_edges_into_a_list():
    catalog = load(
        function("divide", "a b", "q r"),
        function("f", "n", "text r"),
        composition(
            "f",
            *(".n > divide.a", "5 > divide.b", "divide.r > .r"),
            *(
                f"{source} > grel:array_join.grel:param_a"
                for source in ("divide.q", '"and"', "divide.r")
            ),
            '" " > grel:array_join.grel:param_string_sep',
            "grel:array_join.grel:stringOut > .text",
        ),
        bind={f"{EX}divide": divmod},
    )
    assert catalog.execute(f"{EX}f", {"n": 17}) == {f"{EX}text": "3 and 2", f"{EX}r": 2}


def test_aliases_and_partial_applications_apply_each_other():
    catalog = load(
        ":plus fnoc:applies :add . :inc fnoc:partiallyApplies :plus ; :a 1 .",
        ':next fnoc:applies :inc ; dcterms:description "The next number." .',
        ":two fnoc:partiallyApplies :next ; fnoc:parameterBinding "
        '[ fnoc:boundParameter :add_b ; fnoc:boundToTerm "1" ] .',
    )
    assert catalog.execute(f"{EX}next", {"a": 100, "b": 4}) == 5
    assert catalog.execute(f"{EX}two") == 2
    contract = catalog[f"{EX}next"].contract
    assert (contract.name, contract.description, [*contract.fields]) == (
        "next",
        "The next number.",
        ["b"],
    )


def test_what_is_bound_wins_over_a_composition_and_an_alias():
    bind = {f"{EX}doubled": max, f"{EX}plus": min}
    catalog = load(DOUBLED, ":plus fnoc:applies :add .", bind=bind)
    assert [catalog.execute(iri, {"a": 1, "b": 2}) for iri in bind] == [2, 1]


@pytest.mark.parametrize(
    ("edges", "kind", "words"),
    [
        (["gone.out > .out"], fno.BadReference, "gone"),
        ([".n > add.c", "add.out > .out"], fno.BadReference, "no parameter of"),
        (["add.a > .out"], fno.BadReference, "no output of"),
        (["add.out > times.a", "times.out > add.a", "add.out > .out"], fno.Cycle, "times"),
        (["1 > add.a", "2 > add.a", "add.out > .out"], fno.MalformedPart, "alias"),
        (['"one" > add.a', "add.out > .out"], fno.MalformedPart, "constant"),
        ([".n > add.a", "add.out > .out"], cw.ContractViolation, "`b`"),
        ([".n > again.n", "again.out > .out"], fno.Cycle, "controls_if"),
        (["ping.out > .out"], fno.Cycle, "aliases"),
    ],
)
def test_a_bad_composition_says_what_is_wrong_each_time(edges, kind, words):
    aliases = ":again fnoc:applies :f . :ping fnoc:applies :pong . :pong fnoc:applies :ping ."
    catalog = load(function("f", "n"), aliases, composition("f", *edges))
    for _ in range(2):
        with pytest.raises(kind, match=words):
            catalog.execute(f"{EX}f", {"n": 1})


def test_no_step_runs_if_a_later_one_has_no_implementation():
    added = []
    catalog = fno.load(
        document(ADD, TIMES, DOUBLED), bind={f"{EX}add": lambda *got: added.append(got)}
    )
    with pytest.raises(fno.NoImplementation, match="times"):
        catalog.execute(f"{EX}doubled", {"a": 1, "b": 2})
    assert added == []


@pytest.mark.parametrize("debug", [False, True])
def test_recursion_goes_deeper_than_python_does(debug):
    assert load(FACTORIAL).execute(f"{EX}factorial", {"n": 1500}, debug=debug) == math.factorial(
        1500
    )


def test_recursion_stops_at_the_depth_limit():
    catalog = load(FACTORIAL, max_depth=10)
    assert catalog.execute(f"{EX}factorial", {"n": 9}) == 362_880
    with pytest.raises(fno.TooDeep, match="max_depth"):
        catalog.execute(f"{EX}factorial", {"n": 10})


def test_long_chains_of_steps_and_aliases():
    assert fno.load(chain(1500), bind=ARITHMETIC).execute(f"{EX}chain", {"n": 0}) == 1500
    aliases = [f":a{n + 1} fnoc:applies :a{n} ." for n in range(1500)]
    assert load(":a0 fnoc:applies :add .", *aliases).execute(f"{EX}a1500", {"a": 1, "b": 2}) == 3


@settings(max_examples=60)
@given(st.data())
def test_any_graph_gives_what_plain_evaluation_does_and_takes_no_needless_step(data):
    steps = []
    for count in range(1, data.draw(st.integers(2, 9))):
        source = st.integers(0, count - 1)
        steps.append(data.draw(st.tuples(source, source) | st.tuples(source, source, source)))
    names, parts, edges = [".n"], [function("f", "n"), function("odd", "n")], []
    for n, sources in enumerate(steps):
        if len(sources) == 2:
            parts.append(f":s{n} fnoc:applies :add .")
            edges += [f"{names[s]} > s{n}.{port}" for s, port in zip(sources, "ab", strict=True)]
        else:
            parts.append(f":s{n} fnoc:applies grel:controls_if . :o{n} fnoc:applies :odd .")
            test, yes, no = (names[s] for s in sources)
            edges += [f"{test} > o{n}.n", f"o{n}.out > s{n}.grel:bool_b"]
            edges += [f"{yes} > s{n}.grel:any_true", f"{no} > s{n}.grel:any_false"]
        names.append(f"s{n}.out" if len(sources) == 2 else f"s{n}.grel:o_any")
    known, expected, added = {0: data.draw(st.integers(0, 9))}, [], []

    def value(at):
        if at not in known:
            first, *rest = steps[at - 1]
            if len(rest) == 1:
                expected.append(pair := (value(first), value(rest[0])))
                known[at] = sum(pair)
            else:
                known[at] = value(rest[0] if value(first) % 2 else rest[1])
        return known[at]

    edges = data.draw(st.permutations([*edges, f"{names[-1]} > .out"]))
    bind = {f"{EX}odd": lambda n: n % 2, f"{EX}add": lambda *pair: added.append(pair) or sum(pair)}
    catalog = load(*parts, composition("f", *edges), bind=bind)
    assert catalog.execute(f"{EX}f", {"n": known[0]}) == value(len(steps))
    assert sorted(added) == sorted(expected)


def test_the_flowchart_keeps_labels_as_text():
    label = ':doubled_a fno:name "a\\"]) --> <script>" .'
    chart = load(DOUBLED, label).to_mermaid(f"{EX}doubled")
    assert "<script>" not in chart and chart.count("-->") == 5
    assert 'step0 -->|"add_a"|' not in chart and 'step0 -->|"times_a"| step1' in chart


LAST = function("LAST", "a:integer")


def nested(depth, bottom, order):
    levels = [
        function(f"c{i}", "a:integer")
        + composition(f"c{i}", f".a > c{i + 1}.a", f"c{i + 1}.out > .out")
        for i in range(depth)
    ]
    return fno.load(document(*levels[::order], bottom.replace("LAST", f"c{depth}")))


def calls_made_by(work):
    count = 0

    def counted(*_):
        nonlocal count
        count += 1

    sys.setprofile(counted)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("bottom", "problems"),
    [
        (LAST + composition("LAST", ".a > .out") + ":LAST_a cw:secret true .", []),
        (LAST, [fno.NoImplementation]),
        ("", [fno.BadReference]),
        (LAST + composition("LAST", ".a > c0.a", "c0.out > .out"), [fno.Cycle]),
    ],
    ids=["sound", "unimplemented", "undescribed", "cyclic"],
)
def test_work_grows_in_step_with_nesting(bottom, problems, order):
    def work(depth):
        catalog = nested(depth, bottom, order)
        count = calls_made_by(lambda: (catalog.check(), fno.describe(*catalog.functions())))
        assert [type(problem) for problem in catalog.check()] == problems
        return count

    work(1)
    assert work(160) < 9 * work(20)


def test_a_broken_composition_spares_the_steps_that_were_linked_with_it():
    edges = ".a > doubled.a", ".a > doubled.b", "doubled.out > gone.x", "gone.out > .out"
    catalog = load(DOUBLED, function("f", "a:integer"), composition("f", *edges))
    for _ in range(2):
        with pytest.raises(fno.BadReference, match="gone"):
            catalog.execute(f"{EX}f", {"a": 1})
    assert catalog.execute(f"{EX}doubled", {"a": 1, "b": 2}) == 6
