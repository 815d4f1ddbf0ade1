"""Apply: the refit, in a process of its own, so that the app stays quick and outlives a failure."""

from __future__ import annotations

import logging
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from cdk_dask.errors import CdkError

_LINES_SHOWN = 12


class Refitting:
    """Starts at once. Its messages go to a file: a pipe would fail the refit if the server were killed."""

    def __init__(self, folder: Path, outputs: dict[str, Path]) -> None:
        """`outputs` are the files that it may write, by what a person calls them."""
        self._outputs, self._times = outputs, _times(outputs)
        self._rewritten: list[str] | None = None
        self._started, self._seconds = time.monotonic(), 0.0
        self._messages = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, folder],
            stdin=subprocess.DEVNULL,
            stdout=self._messages,
            stderr=subprocess.STDOUT,
        )

    @property
    def is_running(self) -> bool:
        if self._process.poll() is not None and self._rewritten is None:
            self._rewritten = [
                name for name, time in _times(self._outputs).items() if time != self._times[name]
            ]
        return self._rewritten is None

    def progress(self) -> dict[str, Any]:
        """Its `state`, the `seconds` so far, and its last `lines`, with each progress bar once.

        If it failed, the last of them is the `reason`.
        """
        state = "running" if self.is_running else "failed" if self._process.returncode else "done"
        if state == "running":
            self._seconds = time.monotonic() - self._started
        self._messages.seek(0)
        lines = {line.partition("%|")[0].rstrip("0123456789 "): line for line in self._messages}
        shown = [line.rstrip() for line in lines.values() if line.strip()]
        reason = shown[-1] if shown else "It was stopped, perhaps for want of memory."
        return {
            "state": state,
            "seconds": self._seconds,
            "lines": shown[-_LINES_SHOWN:],
            "reason": reason,
            "rewritten": self._rewritten,
        }

    def stop(self) -> None:
        """The earlier outputs stay, and the next refit resumes this one."""
        if self.is_running:
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(self._process.pid)
                for each in [process, *process.children(recursive=True)]:
                    each.terminate()
            self._process.wait()
        self._messages.close()


def _times(paths: dict[str, Path]) -> dict[str, int | None]:
    return {name: path.stat().st_mtime_ns if path.exists() else None for name, path in paths.items()}


if __name__ == "__main__":
    from cdk_dask.workflow.run import refit

    logging.getLogger("cdk_dask").addHandler(logging.StreamHandler())
    logging.getLogger("cdk_dask").setLevel(logging.INFO)
    try:
        refit(sys.argv[1])
    except CdkError as error:
        sys.exit(str(error))
