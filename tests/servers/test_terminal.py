"""A detached job and its terminal. The scheduler has no workers until the test gives it one."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from cdk_dask.jobs.record import Record
from tests.servers.programs import LOOPBACK, call, environment, free_ports, serving, until

pytestmark = pytest.mark.servers
CLOSED = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]


def test_a_job_outlives_its_terminal_and_a_killed_one_is_reported(job, tmp_path):
    (port,) = free_ports(1)
    address = f"tcp://{LOOPBACK}:{port}"
    file, record = job.write(tmp_path, cluster={"scheduler": address}), Record(tmp_path / "job.yaml.record")

    def detach_and_hang_up():
        window, terminal = pty.openpty()
        script = f"cdk-dask submit {file} --detach && touch {tmp_path}/returned && sleep 600"
        shell = subprocess.Popen(
            ["bash", "-c", script], env=environment(), preexec_fn=lambda: os.login_tty(terminal)
        )
        os.close(terminal)
        try:
            until((tmp_path / "returned").exists, "the prompt")
            (tmp_path / "returned").unlink()
        finally:
            os.close(window)
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGHUP)
            shell.wait()
        return psutil.Process(record.status().pid)

    with serving(tmp_path / "scheduler.log", "dask", "scheduler", "--port", port, *CLOSED):
        detach_and_hang_up().kill()
        lost = call("cdk-dask", "submit", file, "--wait", check=False)
        assert lost.returncode == 1 and lost.stdout.startswith("lost")

        runner = detach_and_hang_up()
        try:
            until(lambda: "Waiting for workers" in record.log.read_text(), "a word of the wait")
            assert call("cdk-dask", "submit", file, "--status").stdout.startswith("running")
            with serving(tmp_path / "worker.log", "dask", "worker", address, "--no-nanny", *CLOSED):
                assert call("cdk-dask", "submit", file, "--wait").stdout.startswith("finished")
        finally:
            with suppress(psutil.NoSuchProcess):
                runner.kill()
    assert (tmp_path / "out/annotations.csv").read_text() == job.annotations
    assert "report.html" in call("cdk-dask", "submit", file, "--log").stdout
