import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Write files into an empty folder, from a mapping of path to text or bytes."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / "folder" / name).parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            path.write_bytes(textwrap.dedent(content).encode() if is_text else content)
        return tmp_path / "folder"

    return write
