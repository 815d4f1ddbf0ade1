"""`cdk-dask submit`: run a job file, and read its status and log later."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cdk_dask.cli import options
from cdk_dask.cli.printing import say, show_json

if TYPE_CHECKING:
    from cdk_dask.jobs.record import Record

_ACTIONS = {
    "check": "Check the job and its inputs, and stop.",
    "detach": "Run in the background, beyond the life of this terminal.",
    "status": "Say how the job stands. Exits with 1 unless it is running or finished.",
    "wait": "Wait for the job to end, then as --status.",
    "log": "Print the job's log.",
    "cancel": "Stop the job. Its finished work is kept.",
}


@click.command()
@click.argument("file", metavar="JOB", type=click.Path(dir_okay=False, path_type=Path))
@options.together(*(click.option(f"--{name}", is_flag=True, help=text) for name, text in _ACTIONS.items()))
@click.option(
    "--record",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the status and the log are kept.  [default: JOB.record]",
)
@options.overwrite
@options.as_json
@options.cluster
def submit(file: Path, record: Path | None, overwrite: bool, as_json: bool, **others: Any) -> None:
    """Run a job file on its cluster. Submit it again to resume.

    A cluster given in options replaces the file's own.
    """
    from cdk_dask.jobs.record import Record

    actions = [name for name in _ACTIONS if others.pop(name)]
    if len(actions) > 1:
        raise click.UsageError(f"--{actions[0]} and --{actions[1]} do not go together")
    action = actions[0] if actions else None
    if as_json and action not in ("status", "wait"):
        raise click.UsageError("--json goes with --status or --wait")
    kept = Record(record or Path(f"{file}.record"))
    if action in (None, "check", "detach"):
        _start(file, kept, action, overwrite, options.given(others))
    elif unused := options.given(others | {"overwrite": overwrite or None}):
        raise click.UsageError(f"--{next(iter(unused)).replace('_', '-')} has no effect with --{action}")
    else:
        _look(kept, action, as_json)


def _start(file: Path, record: Record, action: str | None, overwrite: bool, cluster: dict[str, Any]) -> None:
    from cdk_dask.jobs.file import read_job

    job = read_job(file)  # before the slow imports below, so that a wrong file is refused at once
    job = replace(job, cluster=cluster or job.cluster)

    from cdk_dask.jobs.process import run_detached, run_here
    from cdk_dask.jobs.work import check

    check(job)
    if action == "check":
        say(f"{file} is ready to submit")
    elif action == "detach":
        run_detached(job, record, overwrite)
        say(f"Running in the background. Follow it with --status, --wait or --log, or in {record.log}")
    else:
        run_here(job, record, overwrite)


def _look(record: Record, action: str | None, as_json: bool) -> None:
    status = record.status()
    if action == "log":
        with record.log.open(encoding="utf-8", errors="replace") as lines:
            for line in lines:
                say(line.rstrip("\n"))
    elif action == "cancel":
        say(record.cancel())
    else:
        status = record.wait() if action == "wait" else status
        show_json(asdict(status)) if as_json else say(status)
        if status.state not in ("running", "finished"):
            raise click.exceptions.Exit(1)
