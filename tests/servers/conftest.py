import json

import pytest

from tests.servers.programs import call
from tests.synthetic import synthetic


class SyntheticJob:
    """One job for every kind of cluster, and what it wrote on a local one."""

    def __init__(self, folder):
        self.folder = folder
        synthetic(400).write(folder)
        call("cdk-dask", "submit", self.write(folder))
        self.annotations = (folder / "out/annotations.csv").read_text()
        assert len(self.annotations.splitlines()) > 400

    def write(self, folder, source=None, out="out", **sections):
        source = source or self.folder
        features = [f"{source}/view0.npy", f"{source}/view1.npy"]
        job = {
            "inputs": {"features": features, "ids": f"{source}/ids.txt", "tags": f"{source}/tags.csv"},
            "concepts": f"{source}/concepts.txt",
            "recipe": {"folds": 3},
            "outputs": {"directory": out},
        }
        (folder / "job.yaml").write_text(json.dumps(job | sections))
        return folder / "job.yaml"


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return SyntheticJob(tmp_path_factory.mktemp("local"))
