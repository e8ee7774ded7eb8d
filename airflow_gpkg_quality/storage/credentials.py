"""Filesystems with today's credentials. fsspec and Airflow both keep the first ones for a process's life."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from typing import Any

from airflow_gpkg_quality.errors import UsageError

KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")
KEY_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "GOOGLE_APPLICATION_CREDENTIALS": ""}
EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}

# For each cached filesystem, a digest of the credentials that it was made with.
_made_with: dict[tuple[str | None, ...], str] = {}


def from_environment(scheme: str, root: str) -> Any:
    """Return fsspec's filesystem for the URL `root`."""
    from fsspec.core import get_filesystem_class, url_to_fs

    try:
        keys = _digest()
        if _made_with.setdefault((scheme,), keys) != keys:
            get_filesystem_class(scheme).clear_instance_cache()
            _made_with[(scheme,)] = keys
        return url_to_fs(root)[0]
    except (ImportError, ValueError) as error:
        raise UsageError(f"Cannot open {scheme}:// addresses: {error}{_advice(scheme)}") from error


def from_airflow(scheme: str, connection: str | None, root: str) -> Any:
    """Return Airflow's filesystem for the connection. Only a caller that runs in Airflow gets here."""
    from airflow.sdk import Connection
    from airflow.sdk.exceptions import AirflowNotFoundException
    from airflow.sdk.io import attach, get_fs, has_fs

    if not has_fs(scheme):
        with suppress(ValueError):
            return attach(scheme, connection).fs  # One that the DAG attached itself.
        if connection:
            raise UsageError(f"No Airflow provider is installed that opens {root}{_advice(scheme)}")
        return from_environment(scheme, root)
    store = attach(scheme, connection)
    if connection:
        try:
            # The providers would go on with the worker's own credentials.
            found = Connection.get(connection)
        except AirflowNotFoundException:
            raise UsageError(
                f"{root} names the Airflow connection {connection!r}, which does not exist. Correct the id "
                "or create the connection. To use the worker's own credentials, leave the id out."
            ) from None
        keys = _digest(found.host, found.port, found.schema, found.login, found.password, found.extra)
    else:
        keys = _digest()
        _made_with.setdefault((scheme, None), keys)
    if _made_with.get((scheme, connection)) != keys:
        store.fs = get_fs(scheme, connection)
        _made_with[scheme, connection] = keys
    return store.fs


def _digest(*settings: object) -> str:
    """Return a digest of `settings` and of the worker's own keys, on which a connection may fall back."""
    state = [*settings, *map(os.environ.get, KEY_VARIABLES)]
    for variable, default in KEY_FILES.items():
        path = os.path.expanduser(os.environ.get(variable, default))
        state.append(os.path.isfile(path) and (path, os.path.getmtime(path)))
    return hashlib.sha256(repr(state).encode()).hexdigest()


def _advice(scheme: str) -> str:
    return f". Install airflow-provider-gpkg-quality[{EXTRAS[scheme]}]." if scheme in EXTRAS else ""
