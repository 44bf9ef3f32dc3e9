"""The ids and versions of recipes."""

import re
import unicodedata

from clerkwork.errors import ContractError

LONGEST_ID = 64

_NUMBER = r"(?:0|[1-9][0-9]*)"
_PRERELEASE = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = (
    rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_PRERELEASE}(?:\.{_PRERELEASE})*)?"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_VERSION_SUFFIX = r"(?:\A|-)v?[0-9]+\Z"
# In the order in which they are reported.
_FAULTS = (
    (r"\A\s|\s\Z", "has outer spaces (leading or trailing)"),
    (r"[A-Z]", "has upper case letters"),
    (r"\s", "has inner spaces"),
    (r"\A[^a-z]", "does not start with a letter from a to z"),
    (r"-\Z", "has a trailing hyphen"),
    (r"--", "has a double hyphen"),
    (r"[^a-z0-9-]", "has a character other than a-z, 0-9 and the hyphen"),
    (_VERSION_SUFFIX, "ends in a version suffix, which would split its runs between two names"),
)


def is_recipe_id(value: object) -> bool:
    """Whether `value` is lower-case words joined by hyphens, with no version. It never raises."""
    return _fault(value) is None


def _fault(value: object) -> str | None:
    if not issubclass(type(value), str):
        return "is not a string"
    text = str.__str__(value)
    if not text:
        return "is empty"
    if len(text) > LONGEST_ID:
        return f"is too long: {len(text)} characters, where the limit is {LONGEST_ID}"
    return next((fault for pattern, fault in _FAULTS if re.search(pattern, text)), None)


def _corrected(text: str) -> str | None:
    text = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    if re.search(r"[^\W\x00-\x7f]", text):
        return None
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", "-", text).lower()
    text = re.sub(r"[^a-z0-9]+", "-", words).strip("-")
    while re.search(_VERSION_SUFFIX, text):
        text = re.sub(_VERSION_SUFFIX, "", text)
    return text if is_recipe_id(text) else None


def _quoted(value: object) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"a `{type(value).__name__}`"
    return text if len(text) <= 200 else f"{text[:200]}..."


def checked_id(value: object, call: str) -> str:
    if (fault := _fault(value)) is None:
        return str.__str__(value)
    fixable = type(value) is str and len(value) <= 2 * LONGEST_ID
    better = _corrected(str(value)) if fixable else None
    advice = f"Use {better!r}" if better else "Use a name such as 'support-desk'"
    if "version suffix" in fault:
        advice += " and raise the version instead"
    raise ContractError(f"{call}: the id {_quoted(value)} {fault}. {advice}.")


def checked_version(value: object, call: str) -> str:
    if isinstance(value, str) and len(value) <= 256 and re.fullmatch(_SEMVER, value):
        return value
    near = re.fullmatch(
        r"\s*[vV]?([0-9]{1,9})(?:\.([0-9]{1,9}))?(?:\.([0-9]{1,9}))?\s*", f"{value}"
    )
    better = ".".join(str(int(part)) for part in near.groups("0")) if near else "1.0.0"
    raise ContractError(
        f"{call}: the version {_quoted(value)} is not SemVer 2.0. "
        f"Give it as text with three numbers, such as {better!r}."
    )
