"""Whether a workflow's code could receive a secret, for a journal that has no key to seal one."""

import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, get_origin

from clerkwork.contracts.python.codec import codec_for

_TELLTALES = frozenset({"SecretStr", "SecretBytes", "Secret", "writeOnly"})


@lru_cache(256)
def mentions_a_secret_type(body: Any) -> bool:
    """It follows the names in the code, through the user's own helpers, classes and modules."""
    seen: dict[int, Any] = {}
    waiting = [body]
    while waiting:
        if id(each := waiting.pop()) in seen:
            continue
        seen[id(each)] = each
        if _is_secret_type(each):
            return True
        if isinstance(each, FunctionType):
            if each is body or _is_the_users(each):
                words = set(_words_in(each.__code__))
                if words & _TELLTALES or {"format", "password"} <= words:
                    return True
                waiting += _referred_to(each, words)
            waiting.append(inspect.unwrap(each))
        elif isinstance(each, dict | list | tuple):
            waiting += each.values() if isinstance(each, dict) else each
        elif isinstance(each, staticmethod | classmethod) or inspect.ismethod(each):
            waiting.append(each.__func__)
        elif isinstance(each, type):
            waiting += [*vars(each).values(), *each.__bases__] if _is_the_users(each) else []
        elif _is_the_users(type(each)):
            waiting.append(type(each))
    return False


def _is_secret_type(value: Any) -> bool:
    if isinstance(value, type) or get_origin(value) or hasattr(type(value), "__value__"):
        # Most classes cannot be the type of a message at all.
        with suppress(Exception):
            return codec_for(value).holds_secrets
    return False


def _is_the_users(code: FunctionType | type) -> bool:
    package = (code.__module__ or "").partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    is_standard = package in sys.stdlib_module_names and file.startswith(
        sysconfig.get_path("stdlib")
    )
    return not (is_standard or package in ("builtins", "clerkwork", "pydantic", "pydantic_core"))


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        else:
            parts = constant if isinstance(constant, tuple) else (constant,)
            yield from (part for part in parts if isinstance(part, str))


def _referred_to(function: FunctionType, words: set[str]) -> list[Any]:
    found = [function.__globals__.get(word, sys.modules.get(word)) for word in words]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            found.append(cell.cell_contents)
    modules = set()
    # The list grows as it is read, which reaches `package.module.Login`.
    for each in found:
        if isinstance(each, ModuleType) and each not in modules:
            modules.add(each)
            found += map(vars(each).get, words)
    return [*found, function.__defaults__, function.__kwdefaults__]
