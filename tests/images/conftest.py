import pytest


@pytest.fixture(autouse=True)
def own_text_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("assets")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(folder))
    return folder
