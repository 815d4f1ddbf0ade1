"""Separate `dask scheduler` and `dask worker` processes, with mutual TLS set up as docs/clusters.md says."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.servers.programs import LOOPBACK, call, free_ports, serving, until

pytestmark = pytest.mark.servers
PAGE = Path(__file__).parents[2] / "docs/clusters.md"


def certified(folder):
    """Follow the page's recipe in `folder`, and return the variables that it exports."""
    (recipe,) = [b for b in re.findall(r"```bash\n(.*?)```", PAGE.read_text(), re.S) if "openssl req" in b]
    lines = call("bash", "-ec", recipe + "env", cwd=folder).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("DASK_"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    env, (port,) = certified(folder), free_ports(1)
    file = folder / "scheduler.json"
    closed = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    closed += ["--scheduler-file", file]
    with serving(folder / "log", "dask", "scheduler", "--protocol", "tls", "--port", port, *closed, env=env):
        until(file.exists, "the scheduler")
        yield SimpleNamespace(address=f"tls://{LOOPBACK}:{port}", file=file, env=env, closed=closed)


def test_a_job_waits_for_workers_and_gives_the_local_scores(cluster, job, tmp_path):
    file = job.write(tmp_path, cluster={"scheduler_file": str(cluster.file)})
    with serving(tmp_path / "client.log", "cdk-dask", "submit", file, env=cluster.env) as client:
        until(lambda: "Waiting for workers" in (tmp_path / "client.log").read_text(), "a word of the wait")
        size = ["--nworkers", 2, "--nthreads", 1, "--memory-limit", "2GB"]
        with serving(tmp_path / "workers.log", "dask", "worker", *size, *cluster.closed, env=cluster.env):
            assert client.wait(600) == 0
    assert (tmp_path / "out/annotations.csv").read_text() == job.annotations


@pytest.mark.parametrize("holds", ["nothing", "plain tcp", "another certificate"])
def test_other_clients_are_refused(cluster, job, tmp_path, holds):
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    if holds == "another certificate":
        trusted = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE"
        env |= certified(tmp_path) | {trusted: cluster.env[trusted]}
    address = cluster.address.replace("tls", "tcp") if holds == "plain tcp" else cluster.address
    done = call("cdk-dask", "submit", job.write(tmp_path), "--scheduler", address, env=env, check=False)
    assert done.returncode == 1
    assert "cannot connect to the scheduler" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_scheduler_itself_demands_a_certificate(cluster):
    """Dask's client gives up on its own when it has none, which would hide an open scheduler."""
    import socket
    import ssl

    def greeting(certificate):
        context = ssl.create_default_context(cafile=cluster.env["DASK_DISTRIBUTED__COMM__TLS__CA_FILE"])
        context.check_hostname = False
        if certificate:
            context.load_cert_chain(
                *(cluster.env[f"DASK_DISTRIBUTED__COMM__TLS__CLIENT__{p}"] for p in certificate)
            )
        port = int(cluster.address.rpartition(":")[2])
        try:
            with context.wrap_socket(socket.create_connection((LOOPBACK, port), 30)) as connection:
                return connection.recv(1)
        except (ssl.SSLError, ConnectionError):
            return b""

    assert greeting(("CERT", "KEY"))
    assert not greeting(None)
