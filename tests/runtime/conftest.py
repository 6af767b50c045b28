import pytest

from pgmgnn.runtime import kernel_cache


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The one folder where this test's kernels are kept."""
    folder = tmp_path / "kernels"
    monkeypatch.setattr(kernel_cache, "cache_folder", lambda: folder)
    monkeypatch.setattr(kernel_cache, "PREBUILT", tmp_path / "prebuilt")
    return folder
