"""The functions that FnO documents in a folder describe."""

import warnings
from pathlib import Path

from clerkwork.fno.rdf.vocabulary import documents_in
from clerkwork.functions.function import Function


def functions_in(directory: Path) -> list[Function]:
    """Those that can run here. Each of the others is left out, with a warning that says why."""
    if not documents_in(directory):
        return []
    import atexit

    from clerkwork import fno

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=fno.UnusableFunctionWarning)
        catalog = fno.load(directory)
    # Runs may call these functions for as long as the process lives.
    atexit.register(catalog.close)
    for problem in catalog.check():
        warnings.warn(f"{directory}: left out {problem}", fno.UnusableFunctionWarning, stacklevel=1)
    return [f for f in catalog.functions() if not getattr(f, "is_restatement", False)]
