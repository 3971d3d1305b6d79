import pytest


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    """Compiling leaves its files in the current folder."""
    monkeypatch.chdir(tmp_path)
