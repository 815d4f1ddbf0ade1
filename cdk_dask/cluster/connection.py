"""Finding a cluster: the one asked for, the caller's, the one in Dask's configuration, or a local one."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cdk_dask.cluster.inline import Inline
from cdk_dask.cluster.runner import Cluster
from cdk_dask.errors import ClusterError, InputError

if TYPE_CHECKING:
    from distributed import Client

_INLINE = ContextVar("inline", default=False)


def is_attached(scheduler: str | None = None, scheduler_file: str | os.PathLike[str] | None = None) -> bool:
    """Whether `connect` would use a cluster that is already there."""
    return bool(
        scheduler or scheduler_file or (not _INLINE.get() and (_callers_client() or any(_configured())))
    )


def check_keywords(keywords: dict[str, Any]) -> None:
    """Refuse wrong `connect` arguments in a verb that may never need a cluster."""
    _names_a_cluster(**keywords)


def _names_a_cluster(
    scheduler: Any = None,
    scheduler_file: Any = None,
    workers: Any = None,
    memory: Any = None,
    inline: bool = False,
) -> bool:
    ways = bool(scheduler) + bool(scheduler_file) + (workers is not None or memory is not None)
    if ways + inline > 1:
        raise InputError("give just one of a scheduler, a scheduler file, a local cluster's size and inline")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be 1 or more, not {workers}")
    return bool(ways)


@contextmanager
def connect(
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    inline: bool = False,
) -> Iterator[Cluster]:
    """Use a cluster for every verb inside the block.

    `scheduler` is the address of a running Dask scheduler, and `scheduler_file` a file that one wrote.
    `workers` asks for that many local processes, and `memory` (such as "8GB") limits them together.
    With neither, and no cluster to attach to, one worker in this process uses every core.
    `inline` starts no cluster, and runs the tasks one by one in the calling thread.
    """
    named, outer = _names_a_cluster(scheduler, scheduler_file, workers, memory, inline), _INLINE.get()
    with ExitStack() as stack:
        stack.callback(_INLINE.set, outer)
        _INLINE.set(inline or (outer and not named))
        if _INLINE.get():
            yield Inline()
            return
        own_size = workers is not None or memory is not None
        client = None if named else _callers_client()
        if client is None and not own_size and is_attached(scheduler, scheduler_file):
            stack.enter_context(_quiet_dask())
            client = stack.enter_context(_attach(scheduler, scheduler_file))
        if client is None:
            from cdk_dask.cluster.local import local_client

            stack.enter_context(_quiet_dask())
            client = stack.enter_context(local_client(workers, memory))
        yield stack.enter_context(closing(Cluster(client)))


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """A failure reaches the caller as an exception; Dask's log would say it again, at length."""
    import distributed  # noqa: F401  (its import sets these levels)

    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "distributed.gc")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _attach(address: str | None, file: str | os.PathLike[str] | None) -> Client:
    import dask
    from distributed import Client

    if not (address or file):
        address, file = _configured()
    try:
        if address:
            return Client(address)
        _wait_for_file(Path(str(file)), dask.config.get("distributed.comm.timeouts.connect"))
        return Client(scheduler_file=str(file))
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise ClusterError(
            f"cannot connect to the scheduler {address or f'named in {file}'}: {error}. Check that it is "
            "running and, for tls://, that distributed.comm.tls names this client's certificate"
        ) from None


def _wait_for_file(file: Path, timeout: str) -> None:
    """A scheduler that is just starting writes its file late, but Dask would wait for it for ever."""
    from dask.utils import parse_timedelta

    deadline = time.monotonic() + parse_timedelta(timeout)
    while not file.exists():
        if time.monotonic() > deadline:
            raise FileNotFoundError(f"the file did not appear within {timeout}")
        time.sleep(0.2)


def _configured() -> tuple[str | None, str | None]:
    import dask

    return dask.config.get("scheduler-address", None), dask.config.get("scheduler-file", None)


def _callers_client() -> Client | None:
    if "distributed" not in sys.modules:  # then there can be none, and the import is slow
        return None
    from distributed import default_client

    try:
        return default_client()
    except ValueError:
        return None
