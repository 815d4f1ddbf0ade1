"""Clean concept annotations for large image collections with noisy tags."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `import cdk_dask` and `--help` are quick.
_HOMES = {
    "Annotations": "annotations",
    "CdkClassifier": "estimator",
    "CdkError": "errors",
    "Collection": "stages.collection",
    "Measures": "stages.evaluate",
    "Model": "stages.model",
    "Plan": "stages.plan",
    "annotate": "stages.annotate",
    "connect": "cluster",
    "context_kernel": "kernels.context",
    "drop_concepts": "stages.model",
    "evaluate": "stages.evaluate",
    "explain": "stages.explain",
    "gram": "stages.gram",
    "ingest": "stages.ingest",
    "inspect": "stages.inspect",
    "intersection_kernel": "kernels.intersection",
    "labels": "stages.labels",
    "report": "reporting",
    "review": "stages.review",
    "run": "workflow",
    "search": "stages.review",
    "train": "stages.train",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdk_dask' has no attribute {name!r}")
    return getattr(import_module(f"cdk_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
