"""Rules about what a layer says of itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Self

from airflow_gpkg_quality.contract.geometry import stated_crss
from airflow_gpkg_quality.findings import Finding, Severity, show
from airflow_gpkg_quality.geopackage.crs import Crs, is_wkt
from airflow_gpkg_quality.geopackage.spans import count_rows
from airflow_gpkg_quality.geopackage.types import geometry_type, is_kind_of
from airflow_gpkg_quality.rules.base import Phase, Rule, Sample, Scan, Tally, Target

_MOST_CRS_NAMES = 3


def between(low: object, high: object, excluded: tuple[bool, bool] = (False, False)) -> str:
    """Put a range in words. An end that is None is no limit. `excluded` says which ends lie outside it."""
    first, second = (f"{end:,}" if isinstance(end, int) else str(end) for end in (low, high))
    if low is None or high is None or any(excluded):
        above = None if low is None else f"{'above' if excluded[0] else 'at least'} {first}"
        below = None if high is None else f"{'below' if excluded[1] else 'at most'} {second}"
        return " and ".join(filter(None, (above, below)))
    return f"exactly {first}" if low == high else f"between {first} and {second}"


class LayerCrs(Rule):
    """The CRS is one of the contract's, by meaning, and the file does not contradict itself about it."""

    id, contract_key = "layer.crs", "crs"
    needs_geometry = True
    prerequisite = True
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED

    @classmethod
    def runs_by_default(cls, target: Target) -> bool:
        return bool(target.layer.geometry or target.layer.is_tiles)

    @property
    def expected(self) -> list[Crs]:
        return stated_crss(self.value)

    @property
    def expectation(self) -> str:
        return f"The CRS is {_any_of(self.expected) or 'defined'}"

    def evaluate(self, scan: Scan) -> Tally:
        found = self.target.layer.crs
        worst = sorted(self._faults(found), key=lambda fault: fault.severity is not None)
        wrong = any(fault.severity is None for fault in worst)
        message = "; ".join(fault.message for fault in worst) or f"the CRS is {found}"
        findings = [worst[0]._replace(message=message)] if worst else []
        return Tally(
            1, findings, message=message, details={"crs": found.label, "wrong": wrong}, absolute=True
        )

    def _faults(self, found: Crs) -> Iterator[Finding]:
        layer, expected = self.target.layer, self.expected
        if expected and not any(map(found.same_as, expected)):
            yield Finding(f"the CRS is {found}, but the contract asks for {_any_of(expected)}")
        elif not expected and found.proj is None:
            yield Finding("the CRS is undefined, so places and units are unknown", severity=Severity.WARNING)
        yield from _definition_faults(found)
        if layer.geometry and layer.contents_srs_id != layer.geometry.srs_id:
            listed = self.target.package.catalogue.crs_by_id.get(layer.contents_srs_id or 0, Crs())
            harmless = layer.contents_srs_id is None or listed.same_as(found)
            yield Finding(
                f"gpkg_geometry_columns gives srs_id {show(layer.geometry.srs_id)} ({found.label}), "
                f"but gpkg_contents gives {show(layer.contents_srs_id)} ({listed.label})",
                severity=Severity.WARNING if harmless else None,
            )


def _any_of(allowed: Sequence[Crs]) -> str:
    """Put a list of CRSs in words. A long one gives only their codes."""
    if len(allowed) > _MOST_CRS_NAMES:
        return f"one of {', '.join(crs.label for crs in allowed)}"
    return " or ".join(map(str, allowed))


def _definition_faults(found: Crs) -> Iterator[Finding]:
    for column, text in found.definitions:
        source, defined = f"gpkg_spatial_ref_sys.{column}", Crs(found.code, text)
        if not is_wkt(text):
            yield Finding(f"{source} does not parse as WKT: {show(text)}", severity=Severity.WARNING)
        elif other := defined.contradiction():
            # GDAL goes by the WKT 2 where there is one, so the older column misleads only older readers.
            yield Finding(
                f"the CRS is registered as {found}, but its WKT defines {other}, in {source}",
                severity=None if text == found.wkt else Severity.WARNING,
            )
        elif defined.contradiction(pedantic=True):
            message = f"the WKT cites {found.label}, but has other parameters, in {source}"
            yield Finding(message, severity=Severity.WARNING)


class DeclaredGeometryType(Rule):
    """The declared geometry type is the contract's, or a kind of it."""

    id = "layer.geometry_type"
    needs_geometry = True
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target, target.layer_contract.geometry_type)] if target.layer.geometry else []

    @property
    def expectation(self) -> str:
        return (
            f"The layer is declared as {' or '.join(self.value or ()) or 'a geometry type of the standard'}"
        )

    def evaluate(self, scan: Scan) -> Tally:
        written = self.target.layer.geometry.type_name if self.target.layer.geometry else ""
        declared = geometry_type(written)
        message = f"the layer is declared as {declared or show(written)}"
        # Only Geometry can be declared for a mixture, whose rows `geometry.type` judges.
        is_mixture = declared == "Geometry" and len(self.value or ()) > 1
        if self.value and not (is_mixture or any(is_kind_of(declared, one) for one in self.value)):
            fault = Finding(f"{message}, but the contract asks for {' or '.join(self.value)}")
        elif declared is None:
            fault = Finding(f"{message}, which is no type of the standard", severity=Severity.WARNING)
        else:
            return Tally(1, message=message)
        return Tally(1, [fault], absolute=True)


class FeatureCount(Rule):
    """The number of rows, or of those that `where` chooses, is within the contract's range."""

    id, contract_key = "layer.feature_count", "feature_count"
    counts_rows = True
    shown_by_sample = Sample.IGNORED

    @classmethod
    def runs_by_default(cls, target: Target) -> bool:
        return False

    @property
    def expectation(self) -> str:
        return f"The layer has {between(*self.value)} features"

    def evaluate(self, scan: Scan) -> Tally:
        where, (low, high) = self.options.where, self.value
        count = count_rows(scan.connection, self.target.layer, where) if where else scan.row_count
        message = f"the layer has {count:,} features{f' where {where}' if where else ''}"
        if (low is None or count >= low) and (high is None or count <= high):
            return Tally(1, message=message, details={"features": count})
        fault = Finding(f"{message}, but the contract asks for {between(low, high)}")
        return Tally(1, [fault], details={"features": count}, absolute=True)


class CachedCount(Rule):
    """The count in `gpkg_ogr_contents`, which GDAL trusts, equals the number of rows."""

    id = "layer.cached_count"
    shown_by_sample = Sample.IGNORED
    expectation = "The cached feature count is right"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [] if target.layer.is_tiles else [cls(target, target.layer_contract.cached_count)]

    def evaluate(self, scan: Scan) -> Tally:
        cached, rows = self.target.layer.cached_count, scan.row_count
        if cached is None or cached == rows:
            return Tally(1, message="no count is cached" if cached is None else f"both say {rows:,}")
        claimed = f"{cached:,}" if isinstance(cached, int) else show(cached)
        message = (
            f"gpkg_ogr_contents says {claimed} features, but the table has {rows:,}; GDAL believes the cache"
        )
        return Tally(1, [Finding(message)], absolute=True)


RULES = (LayerCrs, DeclaredGeometryType, FeatureCount, CachedCount)
