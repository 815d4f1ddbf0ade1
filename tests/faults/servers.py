"""Real `dask scheduler`, `dask worker` and `cdk-dask` processes on loopback."""

import os
import subprocess
import sys
import time
from pathlib import Path

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, process):
    """`process` must stay alive meanwhile."""
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline, process.log.read_text()
        time.sleep(0.05)


def kill(process):
    process.kill()
    process.wait()


class Servers:
    """One scheduler and one worker with one thread, so that just one task runs at any moment."""

    def __init__(self, folder):
        self.folder, self.file, self._processes = folder, folder / "scheduler.json", []
        self.scheduler = self.worker = None

    def revive(self):
        """Start both afresh, unless both are running."""
        if not all(process and process.poll() is None for process in (self.scheduler, self.worker)):
            self.close()
            self.file.unlink(missing_ok=True)
            self.scheduler = self._start("dask", "scheduler", "--port", "0", *_LOOPBACK)
            self.start_worker()

    def start_worker(self, **environment):
        options = ["--no-nanny", "--nthreads", "1", "--local-directory", self.folder]
        options += ["--preload", Path(__file__).with_name("holding.py")]
        self.worker = self._start("dask", "worker", *options, *_LOOPBACK, **environment)

    def start_client(self, *arguments):
        return self._start("cdk_dask", *arguments)

    def hold(self, stage, count):
        (self.folder / "started").write_text("")
        (self.folder / "held").unlink(missing_ok=True)
        (self.folder / "hold").write_text(f"{stage} {count}")

    def is_holding(self):
        return (self.folder / "held").exists()

    def started(self):
        return (self.folder / "started").read_text().split()

    def close(self):
        for process in self._processes:
            kill(process)

    def _start(self, *arguments, **environment):
        log = self.folder / f"{len(self._processes)}.log"
        command = [sys.executable, "-m", *arguments, "--scheduler-file", self.file]
        environment = {**os.environ, "FAULTS": str(self.folder), **environment}
        with log.open("w") as output:
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
        process.log = log
        self._processes.append(process)
        return process
