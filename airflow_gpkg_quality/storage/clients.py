"""What the clients of S3 and Google Cloud Storage do differently: copies, headers and refusals."""

from __future__ import annotations

import random
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
# An object's HTTP headers and metadata, under the names that its store's API gives them.
Headers = Mapping[str, Any]

CONFLICT_PAUSES = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0)
# Metadata in which tools such as rclone and s3cmd describe the bytes. It would be false of a new file.
ABOUT_THE_BYTES = re.compile(r"md5|sha-?\d|crc|checksum|mtime|s3cmd-attrs", re.IGNORECASE)


class Client:
    """The operations on an fsspec filesystem for which its common interface is not enough."""

    def __init__(self, filesystem: Any) -> None:
        self.filesystem = filesystem

    def headers(self, path: str) -> Headers:
        """Return the object's headers that would hold for a new file at its address too."""
        return {}

    def copy(self, path: str, target: str, headers: Headers) -> None:
        """Copy within the store. The copy has `headers`, and none of the original's headers or tags."""
        self.filesystem.cp_file(path, target)

    def write_options(self, headers: Headers) -> Mapping[str, Any]:
        """Return the arguments with which `open` gives a new object these headers."""
        return {}

    def download(self, path: str, target: str) -> int | None:
        """Return the number of bytes received, where the size of the downloaded file does not show it."""
        self.filesystem.get_file(path, target)
        return None

    def abort_uploads(self, path: str) -> None:
        """Cancel unfinished uploads to this file or into this folder, where the store can list them."""


class S3Client(Client):
    HEADERS = ("ContentType", "CacheControl", "ContentDisposition", "ContentLanguage", "Expires")

    def headers(self, path: str) -> Headers:
        bucket, key, _ = self.filesystem.split_path(path)
        return _lasting(
            self.filesystem.call_s3("head_object", Bucket=bucket, Key=key), self.HEADERS, "Metadata"
        )

    def copy(self, path: str, target: str, headers: Headers) -> None:
        # Naming no tags at all needs no right to read or write tags.
        self.filesystem.cp_file(
            path, target, MetadataDirective="REPLACE", TaggingDirective="REPLACE", **headers
        )

    def write_options(self, headers: Headers) -> Mapping[str, Any]:
        return headers

    def download(self, path: str, target: str) -> int:
        from fsspec.callbacks import Callback

        # s3fs gives the file its full size first. By default it holds ten parts of 50 MB at once.
        received = Callback()
        self.filesystem.get_file(path, target, callback=received, chunksize=8 << 20, max_concurrency=6)
        return int(received.value)

    def abort_uploads(self, path: str) -> None:
        bucket, key, _ = self.filesystem.split_path(path)
        listing = self.filesystem.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key)
        for upload in listing.get("Uploads", []):
            if upload["Key"] == key or upload["Key"].startswith(f"{key}/"):
                with suppress(FileNotFoundError):
                    self.filesystem.call_s3(
                        "abort_multipart_upload",
                        Bucket=bucket,
                        Key=upload["Key"],
                        UploadId=upload["UploadId"],
                    )


class GcsClient(Client):
    ANY_BYTES = "application/octet-stream"
    # Each header, and its name in the `fixed_key_metadata` of gcsfs.
    FIXED = {
        "cacheControl": "cache_control",
        "contentDisposition": "content_disposition",
        "contentLanguage": "content_language",
    }

    def headers(self, path: str) -> Headers:
        return _lasting(self.filesystem.info(path), ("contentType", *self.FIXED), "metadata")

    def copy(self, path: str, target: str, headers: Headers) -> None:
        # Not `cp_file`: it sends no description of the copy, which then gets the original's.
        description = {"contentType": self.ANY_BYTES, **headers}
        progress: dict[str, Any] = {"done": False}
        while not progress["done"]:
            progress = self.filesystem.call(
                "POST",
                "b/{}/o/{}/rewriteTo/b/{}/o/{}",
                *path.split("/", 1),
                *target.split("/", 1),
                json=description,
                json_out=True,
                rewriteToken=progress.get("rewriteToken"),
            )

    def write_options(self, headers: Headers) -> Mapping[str, Any]:
        return {
            "content_type": headers.get("contentType", self.ANY_BYTES),
            "metadata": headers.get("metadata"),
            "fixed_key_metadata": {
                ours: headers[name] for name, ours in self.FIXED.items() if name in headers
            },
        }


CLIENTS: dict[str, type[Client]] = {"s3": S3Client, "s3a": S3Client, "gs": GcsClient, "gcs": GcsClient}


def http_status(error: Exception) -> int | None:
    """Return the status of the store's answer. None if there was no answer, or the client does not say."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    if isinstance(error, PermissionError) or str(error).startswith("Forbidden"):
        return 403
    code = getattr(error, "code", None)
    return code if isinstance(code, int) else None


def is_refusal(error: Exception) -> bool:
    """Whether the store did nothing, because it does not allow or does not offer the operation."""
    return http_status(error) in (400, 403, 405, 501)


def despite_conflicts(request: Callable[[], T]) -> T:
    """Repeat a request while it gets a 409, which means that another request for the key was under way."""
    for pause in CONFLICT_PAUSES:
        try:
            return request()
        except Exception as error:
            if http_status(error) != 409:
                raise
        time.sleep(pause * random.uniform(0.5, 1.5))
    return request()


def _lasting(facts: Mapping[str, Any], names: tuple[str, ...], custom: str) -> Headers:
    metadata = {
        name: text for name, text in facts.get(custom, {}).items() if not ABOUT_THE_BYTES.search(name)
    }
    return {name: facts[name] for name in names if facts.get(name)} | ({custom: metadata} if metadata else {})
