import pytest


@pytest.fixture
def save(tmp_path):
    """Writes a file exactly as given, and returns its path."""

    def save(content, name="data.txt", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save
