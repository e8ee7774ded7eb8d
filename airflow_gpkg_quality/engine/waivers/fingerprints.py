"""Fingerprints, by which a waiver knows its finding again and sees it get worse. Fids play no part.

Digests are stored in users' contracts, so the way in which they are made must never change.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_gpkg_quality.contract.sql import fid_names
from airflow_gpkg_quality.engine.waivers.shapes import EdgeSums, edges_of
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.rules.base import Rule, WaivedBy

_LONGEST_VALUE = 80
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")


class Fingerprint(NamedTuple):
    """What a waiver records of a finding. `value` is None both for a NULL and where no value counts."""

    ids: tuple[str, ...]
    at: tuple[float, float] | None
    row: str | None = None
    size: float | None = None
    place: bytes | None = None
    value: str | None = None
    shape: str | None = None
    found: str | None = None
    unshown: str | None = None
    sums: EdgeSums | None = None


def as_text(value: object) -> str:
    """An id or a value as text. 7 and 7.0 are one, since exporters turn each into the other."""
    text = str(value)
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text


def id_key(ids: Sequence[object]) -> tuple[str, ...]:
    """The ids of a finding's features in any order, or nothing if one of them has none."""
    return () if None in ids else tuple(sorted(map(as_text, ids)))


def ids_of(finding: Finding) -> tuple[str, ...]:
    return id_key((finding.id, *finding.other_ids))


def fingerprints_of(rule: Rule, findings: Sequence[Finding]) -> list[Fingerprint]:
    """Fingerprint a rule's findings, reading the offending rows again where a finding says too little."""
    target, by = rule.target, rule.waived_by
    fid_in_words = re.compile(rf"\b({fid_names(target.layer.fid_column)}[ =])-?\d+", re.IGNORECASE)

    def in_words(finding: Finding) -> str:
        return _printable(fid_in_words.sub(r"\1#", finding.message))

    rows: dict[int | None, str] = {}
    values: dict[int | None, str | None] = {}
    shapes: dict[int | None, tuple[str, EdgeSums | None]] = {}
    sizes: dict[int | None, tuple[float, bytes | None]] = {}
    fids = sorted({one.fid for one in findings if one.fid is not None})
    if fids and not rule.about_file:
        nameless = {one.fid for one in findings if one.fid is not None and not (one.at or ids_of(one))}
        for batch in target.batches(target.attributes, fids=sorted(nameless), geometry=False):
            rows.update(zip(batch.fids.tolist(), _digests(batch, target.attributes), strict=True))
        names = rule.waived_columns(in_words(findings[0]))
        by_shape = by in (WaivedBy.SHAPE, WaivedBy.VALUE_AND_SHAPE) and target.layer.geometry is not None
        for batch in target.batches(names, fids=fids, geometry=by_shape) if names or by_shape else ():
            if names:
                cells = map(_value, batch.stored(names[0])) if len(names) == 1 else _digests(batch, names)
                values.update(zip(batch.fids.tolist(), cells, strict=True))
            if by_shape:
                shapes.update(zip(batch.fids.tolist(), _shapes(batch), strict=True))
        sizes.update(rule.fault_sizes(fids))

    def fingerprint(finding: Finding) -> Fingerprint:
        name, fid = (ids_of(finding), finding.at, rows.get(finding.fid)), finding.fid
        if by is WaivedBy.FEATURE:
            return Fingerprint(*name)
        size, place = sizes.get(fid) or (finding.size, None if finding.size is None else finding.place)
        if size is not None and by in (WaivedBy.SIZE, WaivedBy.HOLE):
            return Fingerprint(*name, size, place)
        value_says_all = rule.column and fid in values and by is not WaivedBy.VALUE_AND_MESSAGE
        found = None if value_says_all or (by is WaivedBy.SHAPE and fid in shapes) else in_words(finding)
        shape, sums = shapes.get(fid, (None, None))
        return Fingerprint(*name, size, place, values.get(fid), shape, found, found and finding.unshown, sums)

    return [*map(fingerprint, findings)]


def _digests(batch: Batch, names: list[str]) -> Iterator[str]:
    rows = zip(batch.fids, *map(batch.stored, names), strict=True)
    return (_digest(repr([*map(_value, row)]).encode()) for _, *row in rows)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


def _value(stored: object) -> str | None:
    if stored is None:
        return None
    text = stored.hex() if isinstance(stored, bytes) else as_text(stored)
    # A stored "*" must not draft a waiver for any value.
    if len(text) > _LONGEST_VALUE or not text.isprintable() or text == "*":
        return f"digest {_digest(text.encode(errors='surrogatepass'))}"
    return text


def _shapes(batch: Batch) -> Iterator[tuple[str, EdgeSums | None]]:
    """Give a digest of each row's edges, or else of its blob, and the sums of those edges."""
    assert batch.layer.geometry
    for blob, edges in zip(batch.stored(batch.layer.geometry.name), edges_of(batch.geometries), strict=True):
        yield _digest(edges.tobytes() or repr(blob).encode()), EdgeSums.of(edges)
