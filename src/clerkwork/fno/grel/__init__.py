"""The GREL functions in Python, under their published IRIs and the names of the Java methods."""

from clerkwork.fno.grel import arrays, dates, logic, numbers, strings
from clerkwork.fno.grel.registry import by_iri, by_method, described

__all__ = ["arrays", "by_iri", "by_method", "dates", "described", "logic", "numbers", "strings"]
