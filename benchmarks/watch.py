"""Run a command as a user would, and watch its time, memory and disk."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field

import psutil


@dataclass
class Usage:
    """Peak bytes. `workers` has an entry for each worker process ever seen, so a restart adds one."""

    seconds: float = 0
    client: int = 0
    total: int = 0
    disk: int = 0
    workers: dict = field(default_factory=dict)
    output: str = ""

    def __str__(self):
        workers = ", ".join(f"{peak / 1e9:.2f}" for peak in self.workers.values()) or "none"
        return (
            f"{self.seconds:.1f} s; peak GB: client {self.client / 1e9:.2f}, workers {workers}, "
            f"together {self.total / 1e9:.2f}, disk {self.disk / 1e9:.1f}"
        )


def command(*arguments, disk=".", python=sys.executable):
    """`disk` is a folder on the volume whose growth to watch. Another `python` may hold another release."""
    usage, used, started = Usage(), shutil.disk_usage(disk).used, time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        line = [python, "-P", "-m", "cdk_dask", *map(str, arguments)]
        process = psutil.Popen(line, stdout=output, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                _sample(process, usage)
            usage.disk = max(usage.disk, shutil.disk_usage(disk).used - used)
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.25)
        usage.seconds = time.perf_counter() - started
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(line)} failed:\n{errors.read()}")
        usage.output = output.read()
    return usage


def _sample(process, usage):
    sizes = {child: child.memory_info().rss for child in [process, *process.children(recursive=True)]}
    usage.client, usage.total = max(usage.client, sizes[process]), max(usage.total, sum(sizes.values()))
    for child, size in sizes.items():
        if "--multiprocessing-fork" in child.cmdline():
            usage.workers[child.pid] = max(usage.workers.get(child.pid, 0), size)


def best_time(call, repeats=3):
    """The least of a few timings, which a noisy machine disturbs least."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)
