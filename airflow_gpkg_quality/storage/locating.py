"""From what a user wrote to an address."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage import credentials
from airflow_gpkg_quality.storage.address import Address
from airflow_gpkg_quality.storage.local import LocalAddress
from airflow_gpkg_quality.storage.remote import RemoteAddress

# Not `urlsplit`: in an object's key, `?` and `#` are ordinary characters.
URL = re.compile(r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]+)://(?:(?P<user>[^/@]*)@)?(?P<key>.*)", re.DOTALL)
# The colons of an access point's ARN are not a password's.
PASSWORD = re.compile(r"[^:]*://(?!(?:[^/@:]*@)?arn:aws)[^/:]*:.*@", re.DOTALL)
# Only after a `?`. Before it, `&` and `=` are ordinary characters.
SECRET_PARAMETER = re.compile(r"(?:^|[?&])[\w-]*(sig|token|secret|key|credential)[\w-]*=", re.IGNORECASE)
AZURE_SCHEMES = ("abfs", "abfss", "az", "wasb", "wasbs")
LOCAL_SCHEMES = ("", "file", "local")


class StoragePath(Protocol):
    """A `UPath`, or Airflow's `ObjectStoragePath`."""

    @property
    def fs(self) -> Any: ...
    @property
    def path(self) -> str: ...
    @property
    def protocol(self) -> str: ...


Location = str | os.PathLike[str] | Address | StoragePath

_path_class: Callable[[str], StoragePath] | None = None
_connected: dict[tuple[str, str | None], Any] = {}


def resolve_urls_with(path_class: Callable[[str], StoragePath] | None) -> None:
    """Take the filesystems of URL strings from `path_class(url).fs`; with None, from fsspec's own settings.

    The Airflow edge passes `ObjectStoragePath`, so that `s3://conn_id@bucket/key` uses that connection.
    Each connection is looked up once after each call, so a long-lived process sees its new keys.
    """
    global _path_class
    _path_class = path_class
    _connected.clear()


def locate(address: Location) -> Address:
    """Turn a path or URL into an address. It does no I/O, so it is safe while a DAG is parsed."""
    if isinstance(address, Address):
        return address
    if isinstance(address, str | Path) and re.search("[\ud800-\udfff]", str(address)):
        raise UsageError(f"The name {str(address)!a} is not UTF-8. Rename it.")
    if isinstance(address, str):
        return _from_text(address)
    if hasattr(address, "protocol") and hasattr(type(address), "fs"):
        return _from_storage_path(address)
    if isinstance(address, os.PathLike):
        return LocalAddress(Path(address))
    raise UsageError(f"Expected a path or a URL, not {type(address).__name__}")


def _from_storage_path(path: Any) -> Address:
    if path.protocol in LOCAL_SCHEMES:
        return LocalAddress(Path(path.path))
    key = path.path.removeprefix(f"{path.protocol}://")
    _refuse_credentials(f"{path.protocol}://{key}", path.protocol)
    connection = getattr(path, "conn_id", None)
    _refuse_credentials(f"{path.protocol}://{connection}@", path.protocol)
    if _is_airflows(type(path)):
        return _remote(path.protocol, connection, key, in_airflow=True)
    return RemoteAddress(path.protocol, connection, key, cache(lambda: path.fs))


def _from_text(text: str) -> Address:
    if not text.strip() or "\0" in text:
        raise UsageError("An address is empty, or holds a null character")
    url = URL.fullmatch(text)
    if not url:
        return LocalAddress(Path(os.path.expanduser(text)))
    scheme, connection, key = url["scheme"].lower(), url["user"], url["key"]
    _refuse_credentials(text, scheme)
    if scheme in LOCAL_SCHEMES:
        return _from_file_url(key.removeprefix("localhost") if key.startswith("localhost/") else key)
    if not key.strip("/"):
        raise UsageError(f"{text} names no bucket")
    return _remote(scheme, connection, key)


def _remote(scheme: str, connection: str | None, key: str, *, in_airflow: bool = False) -> Address:
    if scheme in ("s3", "s3a") and "?versionId=" in key:
        raise UsageError(f"An address cannot choose a version of an object: {scheme}://{key}")
    bucket = key.partition("/")[0]
    # Azure writes `container@account.dfs.core.windows.net`, and Airflow `connection@container`.
    may_be_connection = "@" in bucket or ("." not in bucket and (in_airflow or _path_class))
    if connection and scheme in AZURE_SCHEMES and not may_be_connection:
        connection, bucket, key = None, f"{connection}@{bucket}", f"{connection}@{key}"
    return RemoteAddress(
        scheme, connection, key, cache(lambda: _filesystem(scheme, connection, bucket, in_airflow))
    )


def _from_file_url(path: str) -> Address:
    # `Path.as_uri` escapes a space or a `%`; fsspec and Airflow do not. A name that exists as written wins.
    written = Path(path)
    first_escaped = next(
        (part for part in (*reversed(written.parents), written) if "%" in part.name), written
    )
    return LocalAddress(written if os.path.lexists(first_escaped) else Path(unquote(path)))


def _refuse_credentials(url: str, scheme: str) -> None:
    """Refuse, without repeating it, an address with a secret, since addresses go into logs and XComs."""
    signed = SECRET_PARAMETER.search(url.partition("?")[2])
    if signed or PASSWORD.match(url) or (scheme in ("http", "https") and re.search(r"\?|://[^/]*@", url)):
        raise UsageError(
            f"An address ({scheme}://...) may not hold a password, key or signed query. "
            "Put credentials in an Airflow connection or in the environment."
        )


def _is_airflows(path_class: object) -> bool:
    return hasattr(path_class, "conn_id")


def _filesystem(scheme: str, connection: str | None, bucket: str, in_airflow: bool) -> Any:
    root = f"{scheme}://{connection + '@' if connection else ''}{bucket}/"
    if "@" in bucket and not connection:
        return credentials.from_environment(scheme, root)  # Airflow would ignore the Azure account.
    if _is_airflows(_path_class):
        if (found := _connected.get((scheme, connection))) is None:
            found = credentials.from_airflow(scheme, connection, root)
            if connection:
                _connected[scheme, connection] = found
        return found
    if in_airflow:
        return credentials.from_airflow(scheme, connection, root)
    if _path_class:
        return _path_class(root).fs
    if connection:
        raise UsageError(
            f"{root} names the Airflow connection {connection!r}, which only an Airflow task can use. "
            "Leave it out, and put the credentials in the environment."
        )
    return credentials.from_environment(scheme, root)
