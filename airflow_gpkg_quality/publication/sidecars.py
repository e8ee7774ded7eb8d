"""Telling our manifest beside a published file from someone else's file of the same name."""

from __future__ import annotations

import json
from typing import Literal

from airflow_gpkg_quality.errors import StorageError
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.storage import Address, NotFoundError

_OUR_KEYS = {"format", "sha256", "bytes"}
_OUR_START = b'{\n  "format": 1,\n  "sha256":'

# Altered: ours, but damaged or added to.
Origin = Literal["ours", "altered", "foreign"]


def origin_of(text: bytes) -> Origin:
    """Who wrote a sidecar, judged by its content. Text that is cut short or zeroed is taken for ours."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        rest = text.strip(b"\0 \r\n\t")
        cut_short = not rest or (rest.startswith(b"{") and not rest.endswith(b"}"))
        return "altered" if cut_short or text.startswith(_OUR_START) else "foreign"
    if not (isinstance(document, dict) and document.keys() >= _OUR_KEYS):
        return "foreign"
    if document.keys() <= Manifest.model_fields.keys() and parse_manifest(text):
        return "ours"
    return "altered" if "checkers" in document else "foreign"


def has_manifest(sidecar: Address) -> bool:
    """Whether there is a sidecar that we wrote, in whatever condition."""
    text = read_if_there(sidecar)
    return sidecar.exists() if text is None else origin_of(text) != "foreign"


def read_manifest(address: Address) -> Manifest | None:
    """Read a manifest, or return None if it is missing, damaged or someone else's."""
    text = read_if_there(address)
    return parse_manifest(text) if text and origin_of(text) != "foreign" else None


def parse_manifest(text: bytes) -> Manifest | None:
    try:
        return Manifest.model_validate_json(text)
    except ValueError:
        return None


def read_if_there(address: Address) -> bytes | None:
    """Read a file, or return None if it is missing or unreadable. A store that is down is an error."""
    try:
        return address.read_bytes()
    except NotFoundError:
        return None
    except StorageError:
        if address.local_path is None:
            raise
        return None
