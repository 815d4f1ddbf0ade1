"""The scripts for queues that cannot run here, as a stand-in for the submit command receives them."""

import os
import subprocess
from importlib.util import find_spec

import pytest

from cdk_dask.cluster.queue import queue_cluster
from cdk_dask.cluster.queue_script import SYSTEMS, Queue
from cdk_dask.errors import ClusterError

# Not imported here: that would take over Ctrl-C for every other test.
pytestmark = pytest.mark.skipif(not find_spec("dask_jobqueue"), reason="needs the jobqueue extra")
EXPECTED = {
    "pbs": ["#PBS -q long", "#PBS -A lab", "#PBS -l walltime=02:30:00", "ncpus=4", "#PBS -V"],
    "sge": ["#$ -q long", "#$ -P lab", "#$ -l h_rt=02:30:00", "#$ -V"],
    "lsf": ["#BSUB -q long", '#BSUB -P "lab"', "#BSUB -W 02:30\n", "#BSUB -n 4", "#BSUB -V"],
}


@pytest.mark.parametrize("system", EXPECTED)
def test_the_script_asks_for_the_job_and_a_refusal_is_shown(system, tmp_path, monkeypatch):
    command, script = tmp_path / SYSTEMS[system].submit_command, tmp_path / "script"
    command.write_text(f'#!/bin/sh\ncat "$@" > {script}\necho over the quota >&2\nexit 1\n')
    command.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    queue = Queue(system, 1, 4, "8GiB", "02:30:00", "long", "lab", "127.0.0.1", directives=["-V"])
    with pytest.raises(ClusterError, match="over the quota"), queue_cluster(queue, tmp_path / "it's here"):
        pass
    text = script.read_text()
    for part in [*EXPECTED[system], "tls://127.0.0.1:", "--nthreads 4", "--memory-limit 8.00GiB"]:
        assert part in text
    assert "hunter2" not in text and "PRIVATE KEY" not in text
    assert not list(tmp_path.rglob("*.key"))
    subprocess.run(["bash", "-n", script], check=True)


def test_a_machine_with_no_queue_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ClusterError, match="no sbatch command"):
        Queue("slurm", 1, 1, "2GB").cluster_class()
