"""Running a job under its record: in this process, or in one that outlives the terminal."""

from __future__ import annotations

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from cdk_dask.errors import CdkError, StoreError
from cdk_dask.jobs.file import JobFile
from cdk_dask.jobs.record import POLL_SECONDS, Record
from cdk_dask.progress import Progress

log = logging.getLogger("cdk_dask")


def run_here(job: JobFile, record: Record, overwrite: bool) -> None:
    record.create()
    with _stoppable(record) as watch, record.running(), _logged(record):
        watch.start()
        from cdk_dask.jobs.work import perform  # slow to import, so the record is written first

        perform(job, record.folder, overwrite)


def run_detached(job: JobFile, record: Record, overwrite: bool) -> None:
    """Return once the new process holds the record."""
    record.create()
    earlier = record.last_written()
    if earlier and record.status().state == "running":
        raise StoreError(f"this job is already {earlier}. Wait, or give --cancel")
    order = json.dumps([asdict(job), str(record.folder), overwrite])
    with record.log.open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    assert child.stdin
    with suppress(BrokenPipeError), child.stdin:
        child.stdin.write(order.encode())
    while True:
        ended = child.poll() is not None
        status = record.last_written()
        if status and status != earlier and status.pid == child.pid:
            return
        if ended:
            raise StoreError(f"the job did not start; see {record.log}")
        time.sleep(POLL_SECONDS / 4)


@contextmanager
def _stoppable(record: Record) -> Iterator[threading.Thread]:
    """SIGTERM and a hang-up act as Ctrl-C does, so that queued workers are cancelled.

    The thread, once started, does the same for `--cancel`, and keeps the stage in the status up to date.
    """
    ended, Progress.latest = threading.Event(), None

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if record.cancel_request.exists():
                return os.kill(os.getpid(), signal.SIGTERM)
            if now := Progress.latest:
                with suppress(StoreError):  # the work itself reports a full disk
                    record.update(stage=now.stage, done=now.done, total=now.total)
        return None

    def hang_up(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # the shell sends a second, which would cut the clean-up short
        raise KeyboardInterrupt

    with ExitStack() as stack:
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
        stack.callback(signal.signal, signal.SIGTERM, earlier)
        if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, hang_up))
        stack.callback(ended.set)
        yield threading.Thread(target=watch, daemon=True)


@contextmanager
def _logged(record: Record) -> Iterator[None]:
    handler = logging.FileHandler(record.log, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def note(text: str) -> None:
        """Write to the log file only. The command prints its own message on the terminal."""
        handler.handle(logging.makeLogRecord({"msg": text}))

    log.addHandler(handler)
    try:
        note("Started")
        yield
        note("Finished")
    except KeyboardInterrupt:
        note("Cancelled")
        raise
    except Exception as error:
        note(f"Failed: {error if isinstance(error, CdkError) else traceback.format_exc()}")
        raise
    finally:
        log.removeHandler(handler)
        handler.close()


if __name__ == "__main__":
    sections, folder, replacing = json.load(sys.stdin)
    log.setLevel(logging.INFO)
    with suppress(CdkError, KeyboardInterrupt):  # both are already in the status and the log
        run_here(JobFile(**sections), Record(Path(folder)), replacing)
