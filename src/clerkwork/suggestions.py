"""What to say about a name that is not known."""

from collections.abc import Collection, Iterable


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `word` is probably a misspelling of. A higher `cutoff` is stricter."""
    # Only errors come here, so no start pays for this import.
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, known, 1, cutoff)), None)


def suggestion(word: str, known: Collection[str], otherwise: str = "", most: int = 0) -> str:
    """A sentence that offers the nearest name, or else `otherwise`, or else the known names.

    `most` shortens a list of names that may be long.
    """
    if close := nearest(word, known):
        return f"Did you mean `{close}`?"
    if otherwise or not known:
        return otherwise or "There are none."
    if most and len(known) > most:
        return f"Choose from {', '.join(list(known)[:most])} and more."
    return f"Choose from {', '.join(known)}."
