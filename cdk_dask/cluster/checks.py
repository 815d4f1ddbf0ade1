"""What must hold on the scheduler and on every worker before they are given work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from cdk_dask.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client

Versions = dict[str, str | None]
# Dask only warns of its own version, and looks at few of these.
_PACKAGES = ("cdk-dask", "distributed", "numba", "numpy", "scikit-learn", "scipy", "zarr")


def check_scheduler(client: Client) -> None:
    """It unpacks each task, so it needs this package too."""
    versions, _ = client.run_on_scheduler(_probe(), _PACKAGES[:2], ())
    check_versions(f"the scheduler {client.scheduler.address}", versions, own_versions())


def check_workers(client: Client, workers: list[str], paths: Sequence[str]) -> set[str]:
    """The workers that passed. One that has just gone is left out, and any other failure is raised."""
    passed = set()
    answers = client.run(_probe(), _PACKAGES, list(paths), workers=workers, on_error="return")
    for worker, answer in answers.items():
        if isinstance(answer, OSError | KeyError):
            continue
        if isinstance(answer, Exception):
            raise ClusterError(
                f"worker {worker} cannot run this client's code ({answer!r}); give both the same Python"
            )
        versions, unseen = answer
        check_versions(f"worker {worker}", versions, own_versions())
        for path, cause in unseen:
            raise ClusterError(
                f"worker {worker} cannot see {path} ({cause}). Mount the same folder at the same path "
                "on every worker, or use an s3:// address and give every worker its credentials"
            )
        passed.add(worker)
    return passed


def check_versions(who: str, found: Versions, clients: Versions) -> None:
    for name, version in found.items():
        if clients[name] and _release(name, version) != _release(name, clients[name]):
            raise ClusterError(
                f"{who} has {f'{name} {version}' if version else f'no {name}'}, and the client has "
                f"{clients[name]}; install {name}=={clients[name]} there and restart it"
            )


@cache
def own_versions() -> Versions:
    return _probe()(_PACKAGES, ())[0]


def _release(name: str, version: str | None) -> list[str]:
    """Other packages may differ in their patch number."""
    return (version or "").split(".")[: None if name == "cdk-dask" else 2]


def _probe() -> Callable[..., Any]:
    # A nested function is sent whole, so it also runs on a worker that lacks this package.
    def probe(packages: Sequence[str], paths: Sequence[str]) -> Any:
        import os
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
                if "://" in path:
                    from cdk_dask.readers.sources import locate

                    filesystem, inside = locate(path)
                    filesystem.info(inside)
                elif not os.access(path, os.R_OK):
                    unseen.append((path, "no permission" if os.path.lexists(path) else "no such file"))
            except Exception as error:  # its text could hold a credential
                unseen.append((path, type(error).__name__))
        return versions, unseen

    return probe
