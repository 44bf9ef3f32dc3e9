"""The contract files in a folder's `functions/`."""

from pathlib import Path
from typing import Any

from clerkwork.contracts import files
from clerkwork.contracts.contract import Contract, contract_in
from clerkwork.contracts.limits import MAX_BYTES
from clerkwork.folder.layout import entries
from clerkwork.functions.function import Function

_TELLTALE_KEYS = ("inputs", "input", "outputs", "rules")


def contracts_in(directory: Path) -> list[Contract]:
    """Other data that lies there, such as an OpenAPI description or JSON-LD, is passed over."""
    paths = [p for p in entries(directory, files.SUFFIXES) if p.stat().st_size <= MAX_BYTES]
    found = [(path, files.read(path)) for path in paths]
    return [contract_in(path, data) for path, data in found if _is_contract(data)]


def _is_contract(data: Any) -> bool:
    return (
        isinstance(data, dict) and "@context" not in data and any(k in data for k in _TELLTALE_KEYS)
    )


def functions_in(directory: Path) -> list[Function]:
    """A file has no code, so its function is a form: it asks, and returns the values."""
    return [_form_for(contract) for contract in contracts_in(directory)]


def _form_for(declared: Contract) -> Function:
    contract = Contract.from_data(declared.to_data() | {"outputs": None})

    def collected(values: dict[str, Any], _: object) -> dict[str, Any]:
        filled = contract.with_defaults(values)
        return contract.wrap_secrets(filled if contract.is_valid(filled) else values)

    return Function(contract, collected, idempotent=True)
