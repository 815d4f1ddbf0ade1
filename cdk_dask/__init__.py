"""Clean concept annotations for large image collections with noisy tags."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that `import cdk_dask` and `--help` are quick.
_HOMES = {
    "Annotations": "annotations",
    "CdkClassifier": "api.estimator",
    "CdkError": "errors",
    "Collection": "collection.collection",
    "Measures": "api.evaluate",
    "Model": "model.model",
    "Plan": "cluster.plan",
    "annotate": "api.annotate",
    "concepts": "api.concepts",
    "connect": "cluster",
    "context_kernel": "paper.context_kernel",
    "drop_concepts": "api.train",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "gram": "paper.gram",
    "ingest": "api.ingest",
    "inspect": "api.inspect",
    "intersection_kernel": "kernels.intersection",
    "labels": "api.labels",
    "report": "reporting",
    "review": "api.review",
    "run": "workflow.run",
    "search": "api.review",
    "serve": "app.server",
    "sweep": "paper.sweep",
    "train": "api.train",
    "write_back": "archive.write_back",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdk_dask' has no attribute {name!r}")
    return getattr(import_module(f"cdk_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
