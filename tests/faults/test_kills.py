"""SIGKILL of each process in each stage: the result is an undisturbed run's, and just one task runs twice."""

import shutil
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner

import cdk_dask
from cdk_dask.cli import main
from tests.faults.servers import Servers, kill, wait_until
from tests.synthetic import synthetic

pytestmark = pytest.mark.servers
# The task that is running at the kill. Gram and train have removed some of their scratch arrays by then.
HOLDS = {
    "ingest": ("read-features", 3),
    "gram": ("context-2-right", 2),
    "train": ("tables", 2),
    "annotate": ("annotate", 2),
}
TRAINING = [
    "--run",
    "4",
    "--folds",
    "3",
    "--pool",
    "100",
    "--positives",
    "40",
    "--landmarks",
    "64",
    "--compact",
]


class Job:
    """The four commands. Each reads what the undisturbed run made, and writes to a place of its own."""

    def __init__(self, folder):
        self.folder, self.inputs = folder, synthetic(2100, widths=(20, 21, 22, 23)).write(folder)
        self.undisturbed = {stage: folder / stage for stage in HOLDS}
        with cdk_dask.connect():
            for stage, out in self.undisturbed.items():
                result = CliRunner().invoke(main, self.prepare(stage, out))
                assert result.exit_code == 0, result.output

    def prepare(self, stage, out):
        collection, model = self.undisturbed["ingest"], self.undisturbed["train"]
        if stage == "gram":
            shutil.copytree(collection, out)
        arguments = {
            "ingest": [out, *self.inputs],
            "gram": [out],
            "train": [collection, "--concepts", self.folder / "concepts.txt", "--model", out, *TRAINING],
            "annotate": [model, collection, "--out", out],
        }
        return [stage, *map(str, arguments[stage])]

    def result(self, stage, out):
        if stage == "annotate":
            return np.array(out.read_text().splitlines())
        assert cdk_dask.inspect(out).verify()
        assert sorted(path.name for path in out.iterdir()) == ["data", "zarr.json"]
        if stage == "gram":
            return cdk_dask.gram(out).cdk.compute()
        stores = self.undisturbed | {stage: out}
        both = [
            cdk_dask.annotate(stores["train"], stores["ingest"], held_out=h, inline=True)
            for h in (True, False)
        ]
        return np.stack([found.scores for found in both])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    servers = Servers(tmp_path_factory.mktemp("servers"))
    yield servers
    servers.close()


@pytest.fixture
def running(servers):
    servers.revive()
    return servers


@pytest.mark.parametrize("victim", ["worker", "scheduler", "client"])
@pytest.mark.parametrize("stage", HOLDS)
def test_a_kill_costs_one_task(job, running, tmp_path, stage, victim):
    command = job.prepare(stage, tmp_path / "out")
    running.hold(*HOLDS[stage])
    client = running.start_client(*command)
    wait_until(running.is_holding, client)
    *finished, held = running.started()

    if victim == "worker":  # the job waits, and the worker that joins late finishes it
        kill(running.worker)
        wait_until(lambda: "Waiting for workers" in client.log.read_text(), client)
        running.start_worker()
    elif victim == "scheduler":
        kill(running.scheduler)
        assert client.wait(300) == 1
        assert "lost the scheduler" in (said := client.log.read_text()) and "Traceback" not in said
        running.revive()
    else:
        kill(client)
    if victim != "worker":
        client = running.start_client(*command)
    assert client.wait(300) == 0, client.log.read_text()

    counts = Counter(running.started())
    assert finished and {task: count for task, count in counts.items() if count > 1} == {held: 2}
    assert {path.name for path in tmp_path.iterdir()} - {".cdk-dask-outputs.json"} == {"out"}
    np.testing.assert_array_equal(
        job.result(stage, tmp_path / "out"), job.result(stage, job.undisturbed[stage])
    )


def test_a_late_worker_with_another_release_stops_the_job_and_does_no_work(job, running, tmp_path):
    record = tmp_path / "cdk_dask-0.0.1.dist-info" / "METADATA"
    record.parent.mkdir()
    record.write_text("Metadata-Version: 2.1\nName: cdk-dask\nVersion: 0.0.1\n")
    running.hold(*HOLDS["ingest"])
    client = running.start_client(*job.prepare("ingest", tmp_path / "out"))
    wait_until(running.is_holding, client)
    before = running.started()
    kill(running.worker)
    running.start_worker(PYTHONPATH=str(tmp_path))
    try:
        assert client.wait(300) == 1
    finally:
        kill(running.worker)
    assert "worker tcp://127.0.0.1:" in (said := client.log.read_text()) and "has cdk-dask 0.0.1" in said
    assert running.started() == before
