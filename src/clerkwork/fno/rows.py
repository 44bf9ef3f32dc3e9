"""The rows of a CSV or JSON Lines file as arguments."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, TextIO

from clerkwork.errors import UsageError
from clerkwork.fno.datatypes import DATATYPES
from clerkwork.fno.model import Description, Parameter
from clerkwork.fno.rdf.vocabulary import STRING, XSD
from clerkwork.fno.running.arguments import MEMBER, field_names
from clerkwork.paths import ABSENT

LONGEST_CELL = 64 * 2**20
_RESPELLED = (XSD + "date", XSD + "dateTime", XSD + "boolean")
# A row's line number, and its arguments or what is wrong with it.
Row = tuple[int, dict[str, Any] | UsageError]


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


class Names:
    """Matches a column or key to a parameter: by field, IRI or name, whatever the case or spacing."""

    def __init__(self, function: Description, known: Collection[str] = ()) -> None:
        self.fields = field_names(function.parameters)
        self.parameters = dict(zip(self.fields, function.parameters, strict=True))
        self._required = (
            []
            if function.overloads
            else [f for f, p in self.parameters.items() if p.required and f not in known]
        )
        spellings = [
            (s, f) for f, p in self.parameters.items() for s in (p.name, p.iri, p.predicate)
        ]
        spellings += zip(self.fields, self.fields, strict=True)
        self._exact = dict(spellings)
        self._loose = {_folded(spelling): field for spelling, field in spellings if spelling}

    def field(self, name: str) -> str | None:
        return (self._exact.get(name) or self._loose.get(_folded(name))) if name else None

    def matched(self, names: Iterable[str]) -> list[str | None]:
        fields = [self.field(name) for name in names]
        for field in self.fields:
            if fields.count(field) > 1:
                raise UsageError(f"`{field}` is given twice. Remove or rename one.")
        return fields

    def lacking(self, fields: list[str | None]) -> list[str]:
        return [field for field in self._required if field not in fields]

    def arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Other keys stay as they are: they may be members of a sequence."""
        pairs = zip(self.matched(given), given.items(), strict=True)
        return {field or key: value for field, (key, value) in pairs}

    def checked(self, given: dict[str, Any]) -> dict[str, Any]:
        """`arguments`, where a key that means nothing can only be a slip."""
        for key in given:
            if not self.field(key) and not MEMBER.fullmatch(key):
                raise UsageError(
                    f"`{key}` is not a parameter. Choose from: {', '.join(self.fields)}."
                )
        return self.arguments(given)


def read_rows(file: TextIO, function: Description, shared: dict[str, Any]) -> Iterator[Row]:
    """Open the file with `newline=""`. `shared` has values, by field, for rows that lack them."""
    for number, row in _rows(file, Names(function, shared)):
        yield number, shared | row if isinstance(row, dict) else row


def _rows(file: TextIO, names: Names) -> Iterator[Row]:
    """It is JSON Lines if it starts as JSON does, and else CSV."""
    try:
        head = list(itertools.islice(file, 50))
        lines = itertools.chain(head, file)
        if not (first := "".join(head).lstrip()):
            raise UsageError("The file of rows is empty. Check the export that made it.")
        if re.match(r"\[\s*[{\]]", first):
            raise UsageError(
                "The rows are one JSON array. Write one object a line, as `jq -c .[]` does."
            )
        if first.startswith("{"):
            yield from _json_rows(lines, names)
        else:
            yield from _csv_rows(lines, names, *_header(head, names))
    except UnicodeDecodeError:
        raise UsageError("The rows are not UTF-8 text. Save the file as that.") from None


def _json(text: str) -> Any:
    from pydantic_core import from_json

    return from_json(text.encode(), allow_inf_nan=False)


def _json_rows(lines: Iterable[str], names: Names) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = _json(line)
            if not isinstance(row, dict):
                raise ValueError("it is not an object")
            yield number, names.arguments(row)
        except ValueError as error:
            yield number, UsageError(f"This is not JSON Lines: {error}. Write one object a line.")
        except UsageError as error:
            yield number, error


def _header(head: list[str], names: Names) -> tuple[int, str]:
    """The first line that names every required parameter, and the separator that makes it so."""
    lacking = names.fields
    for number, line in enumerate(head):
        found = []
        for separator in ",;\t|":
            cells = next(csv.reader([line[:100_000]], delimiter=separator), [])
            fields = [names.field(cell) for cell in cells]
            lacking = min(lacking, names.lacking(fields) or lacking, key=len)
            if (any(fields) or not names.fields) and not names.lacking(fields):
                found.append((sum(map(bool, fields)), separator))
        if found:
            return number, max(found, key=lambda match: match[0])[1]
    raise UsageError(
        f"The rows have no column for `{'`, `'.join(lacking)}`. "
        f"Start the file with a header such as `{','.join(names.fields)}`."
    )


def _csv_rows(lines: Iterable[str], names: Names, skipped: int, separator: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    reader = csv.reader(itertools.islice(lines, skipped, None), delimiter=separator, strict=True)
    try:
        header = next(reader)
        fields = names.matched(header)
        for cells in reader:
            number = reader.line_num + skipped
            if not "".join(cells).strip() or cells == header:
                continue
            try:
                if "".join(cells[len(fields) :]).strip():
                    raise UsageError(
                        f"It has more cells than the header. Quote any cell that holds {separator!r}."
                    )
                pairs = zip(fields, cells, strict=False)
                row = {f: _cell(cell, names.parameters[f]) for f, cell in pairs if f}
                yield number, {field: value for field, value in row.items() if value is not ABSENT}
            except UsageError as error:
                yield number, error
    except csv.Error as error:
        raise UsageError(
            f"Line {reader.line_num + skipped} is not valid CSV: {error}. Check its quotes."
        ) from None


def _cell(cell: str, parameter: Parameter) -> Any:
    """An empty cell is no value, except for required text. A list is written as a JSON array."""
    if parameter.type == STRING and parameter.required and not parameter.is_list:
        return cell
    if not cell.strip():
        return ABSENT
    if parameter.is_list and cell.lstrip().startswith("["):
        try:
            return _json(cell)
        except ValueError as error:
            raise UsageError(
                f"The list for `{parameter.name}` is not valid JSON: {error}."
            ) from None
    return _respelled(cell, parameter)


def _respelled(cell: str, parameter: Parameter) -> Any:
    """A date or a yes that is not spelled as XSD spells it is read as a person's reply would be."""
    if parameter.is_list or parameter.type not in _RESPELLED:
        return cell
    datatype = DATATYPES[parameter.type]
    with suppress(ValueError):
        return datatype.convert(cell)
    from clerkwork.forms.parsing.replies import Unusable, interpret
    from clerkwork.forms.question import Question

    # A person's "5 Jan" is the next one, and a file's may be of any year.
    if parameter.type == XSD + "boolean" or re.search("[0-9]{4}", cell):
        with suppress(Unusable):
            return interpret(Question("missing", "", schema=dict(datatype.schema)), cell)
    raise UsageError(f"`{parameter.name}` is unreadable or ambiguous. Write {datatype.wanted}.")
