"""Sharing a machine's GPUs out among the workers on it."""

import ctypes
import logging
import os
import socket
import threading
from contextlib import suppress
from itertools import count

from filelock import FileLock, Timeout

from cdk_dask.descriptors.hub import assets_folder

log = logging.getLogger("cdk_dask")
_thread = threading.local()


def own_gpu(gpus: int) -> int:
    """Which of so many `gpus` the calling thread should use. Threads and processes take them in turn."""
    if gpus < 2:
        return 0
    if not hasattr(_thread, "turn"):
        _thread.turn, _thread.lock = _first_free_turn()
    return _thread.turn % gpus


def cuda_devices() -> int:
    """How many the driver shows to this process. ONNX Runtime does not say."""
    found = ctypes.c_int(0)
    with suppress(OSError):
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(found))
    return found.value


def report_failure(error: Exception) -> None:
    log.warning(
        "The GPU failed, so the processor goes on in its place. Set CUDA_VISIBLE_DEVICES to another GPU, or "
        "to nothing. The cause: %s",
        " ".join(str(error).split())[:300],
    )


def _first_free_turn() -> tuple[int, FileLock | None]:
    """A turn is a lock, so it is free again when its thread or process ends, however that happens."""
    folder = assets_folder() / "gpus" / socket.gethostname()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        for turn in count():
            with suppress(Timeout):
                (lock := FileLock(folder / str(turn), thread_local=False)).acquire(blocking=False)
                return turn, lock
    return threading.get_native_id(), None  # With nowhere to write, this still spreads them.
