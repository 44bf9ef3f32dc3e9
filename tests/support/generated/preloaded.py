"""Imported once by the process that victims are forked from, so that each starts at once."""

from contextlib import suppress
from itertools import product

import support.generated.trial
import support.servers  # noqa: F401
from support.generated.workflows import APPROVALS, Deploy, targets

with suppress(ImportError):
    import clerkwork.journal.stores.postgres.store  # noqa: F401

for deploy in product(range(len(APPROVALS)), (False, True)):
    for target in targets(Deploy(*deploy)).values():
        target.contract.is_valid({})
