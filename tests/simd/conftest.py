import pytest

from tilestereo.simd import cache, jit


@pytest.fixture
def cache_folder(monkeypatch, tmp_path):
    """Gives the test's kernels an empty cache, and keeps them apart from the package's."""
    folder = tmp_path / ("0" * 16)
    monkeypatch.setattr(cache, "folder", lambda: folder)
    monkeypatch.setattr(jit, "imported", [])
    return folder
