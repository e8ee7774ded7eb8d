"""What tells one finding from another, and from its own later and worse self. Fids play no part.

Digests are stored in users' contracts, so the way in which they are made must never change.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.sql import fid_names, mentions
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Batch, Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.manifest import utc_now
from airflow_gpkg_quality.rules.base import Target
from airflow_gpkg_quality.rules.relations.spatial import Relation
from airflow_gpkg_quality.storage import locate

# These name only the first fault of a geometry, so any change to it may hide another.
_ABOUT_THE_SHAPE = tuple(
    f"geometry.{rule}" for rule in ("readable", "valid", "extent", "precision", "unique")
)
_ALSO_ABOUT_THE_SHAPE = ("relation.", "expect.", "gx.expect_column_geometries_")
# A line's length is no measure of its loose end, and nothing is more missing than a missing geometry.
_CANNOT_GROW = ("topology.dangles", "geometry.present")
_LONGEST_VALUE = 80
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")


class Mark(NamedTuple):
    """A finding in the terms of a waiver. `value` is None for a NULL too."""

    ids: tuple[str, ...]
    at: tuple[float, float] | None
    row: str | None = None
    size: float | None = None
    place: bytes | None = None
    value: str | None = None
    shape: str | None = None
    found: str | None = None
    unshown: str | None = None


def plain(value: object) -> str:
    """An id or a value as text. 7 and 7.0 are one, since exporters turn each into the other."""
    text = str(value)
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text


def id_key(ids: Sequence[object]) -> tuple[str, ...]:
    """The ids of a finding's features in any order, or nothing if one of them has none."""
    return () if None in ids else tuple(sorted(map(plain, ids)))


def ids_of(finding: Finding) -> tuple[str, ...]:
    return id_key((finding.id, *finding.other_ids))


def marks_of(
    findings: Sequence[Finding],
    rule: str,
    package: Package,
    layer: Layer | None,
    column: str | None,
    contract: Contract,
) -> list[Mark]:
    """One for each finding of a rule. Reads the offending rows again where the finding says too little."""
    stored = layer.column(column) if layer and column else None
    fid_in_words = re.compile(
        rf"\b({fid_names(layer.fid_column if layer else None)}[ =])-?\d+", re.IGNORECASE
    )

    def in_words(finding: Finding) -> str:
        return _printable(fid_in_words.sub(r"\1#", finding.message))

    rows: dict[int | None, str] = {}
    values: dict[int | None, str | None] = {}
    shapes: dict[int | None, str] = {}
    weights: dict[int | None, tuple[float, bytes | None]] = {}
    fids = {one.fid for one in findings if one.fid is not None}
    if layer and fids:
        nameless = {one.fid for one in findings if one.fid is not None and not (one.at or ids_of(one))}
        for batch in _read(package, layer, _attributes(layer), nameless, geometry=False) if nameless else ():
            rows.update(zip(batch.fids.tolist(), _digests(batch, _attributes(layer)), strict=True))
        names = [stored.name] if stored else []
        by_shape = rule in _ABOUT_THE_SHAPE or rule.startswith(_ALSO_ABOUT_THE_SHAPE)
        by_shape &= bool(layer.geometry) and not rule.startswith("expect.count_deleted_entities.")
        if rule.startswith("sql."):
            query = contract.layer(layer.name).sql[rule.removeprefix("sql.")].value
            names = _tested_and_not_shown(query, layer, in_words(findings[0]))
            by_shape = layer.geometry is not None and mentions(query, layer.geometry.name)
        for batch in _read(package, layer, names, fids, geometry=by_shape) if names or by_shape else ():
            if names:
                cells = map(_value, batch.stored(names[0])) if len(names) == 1 else _digests(batch, names)
                values.update(zip(batch.fids.tolist(), cells, strict=True))
            if by_shape:
                shapes.update(zip(batch.fids.tolist(), _shapes(batch), strict=True))
        if rule.startswith("relation."):
            name, terms = rule.removeprefix("relation."), contract.layer(layer.name)
            source = locate(package.snapshot.input)
            target = Target(package, contract, source, utc_now(), "full", 1, layer, terms)
            relation = Relation(target, name, terms.relations[name])
            for batch in _read(package, layer, [*relation.columns], fids, geometry=True):
                weights.update(zip(batch.fids.tolist(), relation.weigh(batch), strict=True))

    def mark(finding: Finding) -> Mark:
        name, fid = (ids_of(finding), finding.at, rows.get(finding.fid)), finding.fid
        if rule in _CANNOT_GROW:
            return Mark(*name)
        size, place = weights.get(fid) or (finding.size, None if finding.size is None else finding.place)
        if size is not None and rule.startswith("topology."):
            return Mark(*name, size, place)
        # Of the paths in a cell that stays as it is, more can go missing.
        says_all = stored and fid in values and rule != "attachment.exists"
        found = None if says_all or (rule in _ABOUT_THE_SHAPE and fid in shapes) else in_words(finding)
        return Mark(*name, size, place, values.get(fid), shapes.get(fid), found, found and finding.unshown)

    return [*map(mark, findings)]


def _attributes(layer: Layer) -> list[str]:
    return sorted((one.name for one in layer.columns if one.name != layer.fid_column), key=str.casefold)


def _tested_and_not_shown(query: str, layer: Layer, message: str) -> list[str]:
    """`SELECT fid ... WHERE depth > 9` says the same of a depth of 10 as of 10,000."""
    return [
        name
        for name in _attributes(layer)
        if mentions(query, name) and not re.search(rf"(^|, ){re.escape(name)}=(?!#)", message, re.IGNORECASE)
    ]


def _digests(batch: Batch, names: list[str]) -> Iterator[str]:
    rows = zip(batch.fids, *map(batch.stored, names), strict=True)
    return (_digest(repr([*map(_value, row)]).encode()) for _, *row in rows)


def _read(
    package: Package, layer: Layer, columns: list[str], fids: Iterable[Any], *, geometry: bool
) -> Iterator[Batch]:
    return read_batches(package.connection, layer, columns, Selection(fids=sorted(fids)), geometry=geometry)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)


def _value(stored: object) -> str | None:
    if stored is None:
        return None
    text = stored.hex() if isinstance(stored, bytes) else plain(stored)
    # A stored "*" must not draft a waiver for any value.
    if len(text) > _LONGEST_VALUE or not text.isprintable() or text == "*":
        return f"digest {_digest(text.encode(errors='surrogatepass'))}"
    return text


def _shapes(batch: Batch) -> Iterator[str]:
    """A digest of each row's edges, whatever their order, their direction or the parts that hold them."""
    vertices, geometry = batch.geometries.stored_vertices, batch.layer.geometry
    assert geometry
    xy = np.column_stack([vertices.x, vertices.y])
    following = np.arange(1, len(xy) + 1)
    following[vertices.offsets[1:] - 1] -= 1
    has_edge = (following != np.arange(len(xy))) | (vertices.counts == 1).repeat(vertices.counts)
    start, end = xy[has_edge], xy[following[has_edge]]
    turned = (start[:, 0] > end[:, 0]) | ((start[:, 0] == end[:, 0]) & (start[:, 1] > end[:, 1]))
    edges = np.where(turned[:, None], np.hstack([end, start]), np.hstack([start, end])).astype("<f8")
    rows = vertices.rows.repeat(vertices.counts)[has_edge]
    edges = edges[np.lexsort((*edges.T[::-1], rows))]
    offsets = rows.searchsorted(np.arange(len(batch) + 1)).tolist()
    for row, blob in enumerate(batch.stored(geometry.name)):
        yield _digest(edges[offsets[row] : offsets[row + 1]].tobytes() or repr(blob).encode())
