"""The checksum of a stored event. It shows accidents; whoever can write the journal can forge it."""

import struct
from zlib import crc32

_place_and_time = struct.Struct("<qd").pack


def checksum(position: int, type: str, at: float, data: str, sealed: bytes | None) -> int:
    """It covers the position too, so a row that has moved does not pass."""
    plain = crc32(_place_and_time(position, at) + (type + data).encode())
    return plain ^ crc32(sealed) if sealed else plain


def resealed(stored: int, old: bytes, new: bytes) -> int:
    """The checksum once the secrets are under another key. A damaged event stays damaged."""
    return stored ^ crc32(old) ^ crc32(new)


def checksum_as_read(position: int, type: str, at: float, data: str, sealed: bytes | None) -> int:
    """In SQLite, damage can change the type of a column as well. That gives -1."""
    try:
        return checksum(position, type, at, data, sealed)
    except (AttributeError, TypeError, UnicodeError, struct.error):
        return -1
