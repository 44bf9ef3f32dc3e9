"""What a function's instructions say about one place in it. Source text is not always there."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from types import CodeType
from typing import Any, NamedTuple

_TESTS: tuple[str, ...] = (
    "POP_JUMP",
    "JUMP_IF",
    "TO_BOOL",
    "UNARY_NOT",
    "COMPARE_OP",
    "IS_OP",
    "CONTAINS_OP",
)
# Writing a value into an f-string takes it for a result as surely as testing it does.
_TESTS += ("FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC")
_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE")
_STORES = ("STORE_FAST", "STORE_DEREF")
# What these give a variable is an item that something else holds, or an awaited result.
_NO_NEW_COROUTINE = ("FOR_ITER", "JUMP_BACKWARD_NO_INTERRUPT", "END_SEND")
_STATEMENT_ENDS = ("STORE_", "POP_TOP", "POP_JUMP", "RETURN_", "FOR_ITER", "JUMP_FORWARD")
_NOISE = ("EXTENDED_ARG", "COPY", "NOP", "PUSH_NULL", "NOT_TAKEN", "PRECALL")
# In a path, each of a collection's items.
EACH = ...

Path = tuple[Any, ...]


class Variables(NamedTuple):
    # What the code has tested or compared: each a variable, and the attributes or keys under it.
    tested: tuple[tuple[str, Path], ...]
    # Those that it may have given a coroutine, and will not read again.
    unused: tuple[str, ...]


class _Use(NamedTuple):
    offset: int
    name: str
    is_store: bool
    may_be_new_coroutine: bool = False
    tests: Path | None = None


@lru_cache(256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in _NOISE]


def operation_at(code: CodeType, offset: int) -> str:
    name = dis.opname[code.co_code[offset]]
    # Python 3.11 may make a call from the instruction before, and waits at a cache entry after.
    return operation_at(code, offset - 2) if name == "CACHE" else name.removeprefix("PRE")


def _uses(code: CodeType) -> Iterator[_Use]:
    steps = _instructions(code)
    for at, each in enumerate(steps):
        if not each.opname.startswith(_LOADS + _STORES):
            continue
        # From Python 3.13 on, one instruction may name two variables.
        names = each.argval if type(each.argval) is tuple else (each.argval,)
        verbs = [word for word in each.opname.split("_") if word in ("LOAD", "STORE")]
        for name, verb in zip(names, verbs, strict=True):
            if verb == "STORE":
                is_new = not steps[at - 1].opname.startswith(_NO_NEW_COROUTINE)
                yield _Use(each.offset, name, True, may_be_new_coroutine=is_new)
            else:
                yield _Use(each.offset, name, False, tests=_tested_after(steps, at))


def _tested_after(steps: list[dis.Instruction], at: int) -> Path | None:
    """The part of the variable that is loaded here which goes straight into a test, if any does."""
    path, before, rest = list[Any](), steps[at - 1], steps[at + 1 : at + 12]
    while len(rest) > 1:
        first, second = rest[:2]
        if _picks_any_item(rest):
            ends = (
                at for at, each in enumerate(rest) if _is_subscript(each) or each.opname == "CALL"
            )
            path, rest = [*path, EACH], rest[next(ends, len(rest)) + 1 :]
        elif first.opname == "LOAD_ATTR":
            path, rest = [*path, first.argval], rest[1:]
        elif first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and _is_subscript(second):
            path, rest = [*path, first.argval], rest[2:]
        elif first.opname == "CALL" and before.argval in ("all", "any", "bool"):
            return tuple(path) if before.argval == "bool" else (*path, EACH)
        else:
            # What it is compared with may come between.
            test = second if first.opname.startswith("LOAD_") else first
            return tuple(path) if test.opname.startswith(_TESTS) else None
    return None


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"


def _picks_any_item(rest: list[dis.Instruction]) -> bool:
    """As `[key]` and `.get(key)` do."""
    first, second = rest[:2]
    if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return bool(first.argval == "get")
    return _is_subscript(first) or (first.opname.startswith(_LOADS) and _is_subscript(second))


def assigned_in(code: CodeType) -> set[str]:
    """The variables that it, or a closure, may give a value."""
    stored = (use.name for use in _uses(code) if use.is_store)
    return {*stored, *code.co_cellvars, *code.co_freevars}


def variables_at(code: CodeType, offset: int) -> Variables:
    uses = list(_uses(code))
    jumps = (each for each in _instructions(code) if "BACKWARD" in each.opname)
    loops = [each.argval for each in jumps if each.argval <= offset <= each.offset]
    tested, made, first_in_loop = dict[str, list[Path]](), dict[str, None](), dict[str, _Use]()
    for use in takewhile(lambda use: use.offset <= offset, uses):
        if use.is_store:
            tested.pop(use.name, None)
        elif use.tests is not None:
            tested.setdefault(use.name, []).append(use.tests)
        if use.may_be_new_coroutine:
            made[use.name] = None
        if loops and use.offset >= min(loops):
            first_in_loop.setdefault(use.name, use)
    ahead = [*(use for use in uses if use.offset > offset), *first_in_loop.values()]
    read = {use.name for use in ahead if not use.is_store} | {*code.co_cellvars, *code.co_freevars}
    return Variables(
        tuple((name, path) for name, paths in tested.items() for path in paths),
        tuple(name for name in made if name not in read),
    )


def statement_at(code: CodeType, offset: int) -> tuple[list[str], list[str]]:
    """The names and texts in the statement, in order, and those of them that it assigns to."""
    steps = _instructions(code)
    first = last = sum(each.offset <= offset for each in steps) - 1
    while first and not steps[first - 1].opname.startswith(_STATEMENT_ENDS):
        first -= 1
    while last < len(steps) - 1 and not steps[last].opname.startswith(_STATEMENT_ENDS):
        last += 1
    while last < len(steps) - 1 and all(s.opname.startswith("STORE_") for s in steps[last:][:2]):
        last += 1
    words, targets = list[str](), list[str]()
    for each in steps[first : last + 1]:
        value = code.co_consts[each.arg or 0] if each.opname == "KW_NAMES" else each.argval
        found = [w for w in (value if type(value) is tuple else (value,)) if type(w) is str]
        words += found
        targets += found if each.opname.startswith("STORE_") else ()
    return words, targets
