"""Running a graph on ONNX Runtime: in floats on a GPU if one works, and else in integers on the processor."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
import onnxruntime

from cdk_dask.descriptors.towers import devices

onnxruntime.disable_telemetry_events()  # for Windows, and for a program that imported it before we did

_PROCESSOR, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_OTHER_GPUS = ("MIGraphXExecutionProvider", "ROCMExecutionProvider")
_GPU_BATCH = 16
_SILENT = 4  # Its errors reach us as exceptions.


class Network:
    """Maps arrays with a row an item to others. A row's result depends on that row alone.

    `build` gives the graph, with integer products or not. `batch` rows go through a processor together.
    Threads may share it, and each call uses one core.
    """

    def __init__(self, build: Callable[[bool], bytes], batch: int) -> None:
        self._build, self._batch, self._starting = build, batch, Lock()
        self._sessions: dict[tuple[str, int], Any] = {}
        self._gpu, self._gpus = _offered_gpus()
        if not self._gpus:
            self._session(_PROCESSOR, 0)

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        if gpus := self._gpus:
            try:
                return _run(self._session(self._gpu, devices.own_gpu(gpus)), inputs, _GPU_BATCH)
            except Exception as error:  # The runtime's errors have no common class.
                with self._starting:
                    if self._gpus:
                        devices.report_failure(error)
                        self._gpus, self._sessions = 0, {}
        return _run(self._session(_PROCESSOR, 0), inputs, self._batch)

    def _session(self, provider: str, device: int) -> Any:
        with self._starting:
            if (provider, device) not in self._sessions:
                self._sessions[provider, device] = _start(
                    self._build(provider == _PROCESSOR), provider, device
                )
            return self._sessions[provider, device]


def _offered_gpus() -> tuple[str, int]:
    """The runtime's provider for GPUs, and their number."""
    offered = onnxruntime.get_available_providers()
    if _CUDA in offered:
        return _CUDA, devices.cuda_devices()
    return next(((provider, 1) for provider in _OTHER_GPUS if provider in offered), ("", 0))


def _start(graph: bytes, provider: str, device: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, _SILENT
    if provider == _CUDA:
        onnxruntime.preload_dlls()  # CUDA's libraries, from where pip put them
    settings = {} if provider == _PROCESSOR else {"device_id": device}
    # Its own fall back would go on in floats, at a third of the speed.
    session = onnxruntime.InferenceSession(graph, options, [(provider, settings)], enable_fallback=0)
    session.disable_fallback()
    if provider not in session.get_providers():
        raise RuntimeError(f"{provider} did not start")
    session._model_bytes = None  # a second copy of the weights, which only that fall back needs
    return session


def _run(session: Any, inputs: dict[str, np.ndarray], batch: int) -> list[np.ndarray]:
    """Every batch is filled up, because rounding depends on the shape of a product."""
    count, results = len(next(iter(inputs.values()))), []
    for start in range(0, count, batch):
        rows = np.arange(start, start + batch)
        results.append(session.run(None, {n: x.take(rows, 0, mode="clip") for n, x in inputs.items()}))
    return [np.concatenate(parts)[:count] for parts in zip(*results, strict=True)]
