"""Starting real programs on loopback, and stopping all that they started."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

LOOPBACK = "127.0.0.1"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])


def environment(extra=None):
    """Without the developer's own clusters, accounts and proxies."""
    foreign = ("AWS_", "DASK_", "FSSPEC_", "HELM_", "KUBE", "SLURM_", "SBATCH_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(foreign) and "_proxy" not in k.lower()}
    return kept | {"PATH": PATH, "AWS_EC2_METADATA_DISABLED": "true"} | (extra or {})


def _command(words):
    program = shutil.which(words[0], path=PATH)
    if program is None:
        pytest.fail(f"{words[0]} is not installed; .ci/run installs it")
    return [program, *map(str, words[1:])]


def call(*words, env=None, check=True, **options):
    """`output` is everything that the program printed."""
    done = subprocess.run(
        _command(words), env=environment(env), capture_output=True, text=True, timeout=600, **options
    )
    done.output = done.stdout + done.stderr
    assert not check or done.returncode == 0, done.output
    return done


@contextmanager
def serving(log, *words, env=None, cwd=None):
    with Path(log).open("w") as output:
        process = psutil.Popen(
            _command(words),
            env=environment(env),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()
        print(f"--- {log}\n{Path(log).read_text(errors='replace')[-3000:]}")  # shown if the test failed


def until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


def free_ports(count):
    listeners = [socket.create_server((LOOPBACK, 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def http_status(port, path, **headers):
    """None if nothing answers."""
    from http.client import HTTPConnection

    connection = HTTPConnection(LOOPBACK, port, timeout=30)
    try:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status
    except OSError:
        return None
    finally:
        connection.close()
