"""The docs' examples for PyTorch and FiftyOne, on the synthetic demo."""

import ast
import re
from pathlib import Path

import pandas as pd
import pytest

import cdk_dask
from cdk_dask.demo_pictures import draw_collection
from tests.servers.programs import LOOPBACK, call, free_ports, serving, until

pytestmark = pytest.mark.servers
ROOT = Path(__file__).parents[2]


def example(library):
    page = (ROOT / "docs/datasets.md").read_text()
    return re.search(rf"# example with {library}\n(.*?)```", page, re.DOTALL)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    draw_collection(demo := folder / "demo")
    with cdk_dask.connect(inline=True):
        pictures = cdk_dask.ingest(folder / "c", images=demo / "new", tags=demo / "tags.csv", views="colour")
        model = cdk_dask.train(pictures, demo / "concepts.txt", folder / "model")
        cdk_dask.annotate(model, pictures, out=folder / "labels", format="parquet-parts")
    return folder


def test_the_training_loop_learns(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(example("PyTorch"), names := {})
    assert names["targets"].shape == (120, 8) and names["losses"][-1] < 0.9 * names["losses"][0]


def test_fiftyone_holds_every_assigned_concept(folder, tmp_path):
    [port], log = free_ports(1), tmp_path / "mongod.log"
    settings = {"FIFTYONE_DATABASE_URI": f"mongodb://{LOOPBACK}:{port}", "FIFTYONE_DO_NOT_TRACK": "1"}
    with serving(
        log, "mongod", "--dbpath", tmp_path, "--bind_ip", LOOPBACK, "--port", port, "--nounixsocket"
    ):
        until(lambda: "Waiting for connections" in log.read_text(), "MongoDB")
        python = ROOT / ".ci/fiftyone/bin/python"  # it pins libraries that we use, so it is installed apart
        done = call(
            str(python), "-c", example("FiftyOne"), env=settings | {"HOME": str(tmp_path)}, cwd=folder
        )
    expected = pd.read_parquet(folder / "labels")["concepts"].explode().value_counts().to_dict()
    assert ast.literal_eval(done.stdout.splitlines()[-1]) == expected
