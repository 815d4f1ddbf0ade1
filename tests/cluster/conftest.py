import pytest

from cdk_dask.store import Folder, writing


@pytest.fixture
def work(tmp_path):
    with writing(Folder.at(tmp_path / "store"), "scratch") as writer:
        yield writer.begin()
