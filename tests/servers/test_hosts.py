"""One job across a network that fails, on hosts that share no folder."""

import time

import pytest
from ruamel.yaml import YAML

from tests.servers.hosts import WORKERS, several_hosts
from tests.servers.programs import call, until

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def hosts(tmp_path_factory, job):
    with several_hosts(tmp_path_factory.mktemp("hosts"), tmp_path_factory.getbasetemp()) as hosts:
        hosts.s3(f"s3.put({str(job.folder / '*.*')!r}, 'bucket/in/')")
        yield hosts


def client(hosts, job, folder):
    file = job.write(folder, source="s3://bucket/in", out=f"s3://bucket/{folder.name}")
    return hosts.job(YAML(typ="safe").load(file))


def annotations(hosts, folder):
    return hosts.s3(f"print(s3.read_text('bucket/{folder.name}/annotations.csv'), end='')")


def test_the_annotations_are_a_local_runs(hosts, job, tmp_path):
    before = hosts.network.traffic()
    client(hosts, job, tmp_path).run()
    assert annotations(hosts, tmp_path) == job.annotations
    after = hosts.network.traffic()
    assert all(after[worker] - before[worker] > 100_000 for worker in WORKERS)
    assert call(*hosts.entry("worker-0"), "ls", hosts.folder, cwd="/").stdout.split() == ["worker-0"]
    assert "tls://10.77.0.4:" in (hosts.folder / "scheduler-0/scheduler.log").read_text()


@pytest.mark.parametrize(("host", "how"), [("worker-1", "drop"), ("store", "reject with tcp reset")])
def test_a_host_that_is_away_for_20_seconds_changes_nothing(hosts, job, tmp_path, host, how):
    container, model = client(hosts, job, tmp_path), hosts.folder / "store/bucket" / tmp_path.name / "model"
    with container.serve() as process:
        until(lambda: list(model.glob("*/*/done/*-0")), "training's first task")
        with hosts.network.cut_off(host, how):
            time.sleep(20)
            assert process.poll() is None and not (model.parent / "annotations.csv").exists()
        assert process.wait(300) == 0
    assert annotations(hosts, tmp_path) == job.annotations


def test_the_others_finish_the_work_of_a_worker_that_stays_away(hosts, job, tmp_path):
    container, model = client(hosts, job, tmp_path), hosts.folder / "store/bucket" / tmp_path.name / "model"
    with container.serve() as process:
        until(lambda: list(model.glob("*/*/done/*-0")), "training's first task")
        with hosts.network.cut_off("worker-2", "drop"):
            assert process.wait(300) == 0
    assert annotations(hosts, tmp_path) == job.annotations
