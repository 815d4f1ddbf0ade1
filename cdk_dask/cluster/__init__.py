"""Dask, behind one adapter: connect, check the workers, run tasks with progress. Knows nothing of kernels."""

from cdk_dask.cluster.connection import check_keywords, connect, is_attached
from cdk_dask.cluster.runner import Cluster, worker_memory_for

__all__ = ["Cluster", "check_keywords", "connect", "is_attached", "worker_memory_for"]
