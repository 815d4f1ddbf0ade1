"""What must hold on every worker before it is given work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from cdk_dask.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client

# Dask compares its own version, but not these.
_PACKAGES = ("cdk-dask", "distributed", "numba", "numpy", "scikit-learn", "scipy", "zarr")


def check_workers(client: Client, workers: list[str], paths: Sequence[str]) -> None:
    probe = _probe()
    expected, _ = probe(_PACKAGES, ())
    answers = client.run(probe, _PACKAGES, list(paths), workers=workers, on_error="ignore")
    for worker, (versions, unseen) in answers.items():
        for name, version in expected.items():
            if _release(name, versions[name]) != _release(name, version):
                raise ClusterError(
                    f"worker {worker} has {f'{name} {versions[name]}' if versions[name] else f'no {name}'}, "
                    f"and this client has {version}; install {name}=={version} there and restart the worker"
                )
        for path, cause in unseen:
            raise ClusterError(
                f"worker {worker} cannot see {path} ({cause}). Mount the same folder at the same path "
                "on every worker, or use an s3:// address and give every worker its credentials"
            )


def _release(name: str, version: str | None) -> list[str]:
    """Other packages may differ in their patch number."""
    return (version or "").split(".")[: None if name == "cdk-dask" else 2]


def _probe() -> Callable[..., Any]:
    # A nested function is sent whole, so it also runs on a worker that lacks this package.
    def probe(packages: Sequence[str], paths: Sequence[str]) -> Any:
        from importlib import metadata

        versions: dict[str, str | None] = {}
        for name in packages:
            try:
                versions[name] = metadata.version(name)
            except metadata.PackageNotFoundError:
                versions[name] = None
        unseen = []
        for path in paths:
            try:
                import fsspec

                filesystem, inside = fsspec.url_to_fs(path, use_listings_cache=False)
                filesystem.info(inside)
            except Exception as error:
                unseen.append((path, type(error).__name__))
        return versions, unseen

    return probe
