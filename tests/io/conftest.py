import pytest


@pytest.fixture
def write_file(tmp_path):
    """Writes text or bytes to a new file, and returns its path."""

    def write_content(content, name=None):
        path = tmp_path / (name or f"file{len(list(tmp_path.iterdir()))}.txt")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_content
