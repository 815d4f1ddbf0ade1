"""Mutual TLS for a cluster of our own: whoever reaches a scheduler can run code as its user."""

from pathlib import Path
from typing import Any

from distributed import Security


def new_key_settings(folder: str | Path) -> dict[str, Any]:
    """Dask settings that admit only the holders of a new key, which is written to `folder`."""
    security = Security.temporary()
    certificate, key = Path(folder, "tls.crt"), Path(folder, "tls.key")
    certificate.write_text(security.tls_ca_file)
    key.touch(mode=0o600)
    key.write_text(security.tls_worker_key)
    settings: dict[str, Any] = {"require-encryption": True, "tls.ca-file": str(certificate)}
    for role in ("scheduler", "worker", "client"):
        settings |= {f"tls.{role}.cert": str(certificate), f"tls.{role}.key": str(key)}
    return {f"distributed.comm.{name}": value for name, value in settings.items()}
