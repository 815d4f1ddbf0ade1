"""Clean concept annotations for large image collections with noisy tags."""

from importlib import import_module

__version__ = "0.1.0"

# Imported on first use, so that `import cdk_dask` and `--help` are quick.
_HOMES = {
    "Annotations": "annotations",
    "CdkError": "errors",
    "Collection": "stages.collection",
    "Model": "stages.model",
    "annotate": "stages.annotate",
    "context_kernel": "kernels.context",
    "connect": "cluster",
    "drop_concepts": "stages.model",
    "evaluate": "stages.evaluate",
    "gram": "stages.gram",
    "ingest": "stages.ingest",
    "intersection_kernel": "kernels.intersection",
    "labels": "stages.labels",
    "run": "workflow",
    "train": "stages.train",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cdk_dask' has no attribute {name!r}")
    return getattr(import_module(f"cdk_dask.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
