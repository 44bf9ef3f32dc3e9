"""A program that follows the manual of 0.1.0 still runs.

`examples.json` lists each page's blocks by digest. Only those that have left the manual are copied.
"""

import json
from pathlib import Path

import pytest
from support.examples import BLOCK, PAGES, digest, examples, run_examples

FIXTURES = Path(__file__).with_name("fixtures")
RELEASED = json.loads((FIXTURES / "examples.json").read_text())
CURRENT = [examples(page.read_text()) for page in PAGES]
COPIED = BLOCK.findall((FIXTURES / "examples.txt").read_text())


@pytest.mark.parametrize("page", RELEASED)
def test_released_examples_run(page, tmp_path):
    known = {digest(block): block for blocks in [*CURRENT, COPIED] for block in blocks}
    blocks = [known.get(wanted) for wanted in RELEASED[page].split()]
    assert all(blocks), "An example has left the manual. Run tests/released/keep_examples.py."
    # A page whose examples are as they were is run by `test_docs.py`.
    if blocks not in CURRENT:
        run_examples(blocks, tmp_path)
