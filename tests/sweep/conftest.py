import pytest

from herdsim.sweep import reads


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AIR_TARGET_DEVICE", raising=False)
    monkeypatch.setattr(reads, "own_digest", lambda: "fixed")
