"""Coordinate reference systems, compared by what they mean and never by their `srs_id`."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyproj

# The mean radius, for estimates. `spatial.scale.MetricScale` measures on the CRS's own ellipsoid.
EARTH_RADIUS_M = 6_371_000
METRES_PER_DEGREE = math.radians(EARTH_RADIUS_M)

_UNDEFINED_NAME = re.compile(r"undefined (geographic |cartesian )?srs", re.IGNORECASE)
_SAME_POSITION_METRES = 1.0
# About 25 m: published shifts for one datum differ by less.
_SAME_DATUM_DEGREES = 0.00025


@dataclass(frozen=True)
class Crs:
    """A CRS as a file or a contract gives it. `Crs()` is the undefined one."""

    # Such as EPSG:27700.
    code: str | None = None
    wkt: str | None = None
    # Each column of `gpkg_spatial_ref_sys` that has text for it, with that text. WKT 2 comes first.
    definitions: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    @property
    def proj(self) -> pyproj.CRS | None:
        """The CRS as PROJ reads its code, or else its WKT. None if it is undefined or local."""
        return _parse(self.code) or _parse(self.wkt)

    @property
    def label(self) -> str:
        if self.proj is None:
            return "undefined"
        if self.code and _parse(self.code):
            return self.code
        return _identify(self.wkt) or self.proj.name

    def __str__(self) -> str:
        name = self.proj.name if self.proj else self.label
        return name if name == self.label else f"{self.label} ({name})"

    def same_as(self, other: Crs) -> bool:
        """Whether the two mean one CRS. Axis order does not count, as a GeoPackage stores x first."""
        return _same(self, other)

    def contradiction(self, *, pedantic: bool = False) -> Crs | None:
        """The CRS that the WKT describes, if it puts coordinates somewhere else than the code does."""
        by_code, by_wkt = _parse(self.code), _parse(self.wkt)
        if by_code is None or by_wkt is None or by_code.equals(by_wkt, ignore_axis_order=True):
            return None
        stated = by_wkt.to_json_dict().get("id", {})
        # Readers go by the code when the WKT cites it too. Old WKT misdescribes Web Mercator as a rule.
        same_entry = f"{stated.get('authority')}:{stated.get('code')}" == self.code
        same_entry = same_entry and (not pedantic or self.code == "EPSG:3857")
        if by_code.is_geographic == by_wkt.is_geographic and (same_entry or _project_alike(by_code, by_wkt)):
            return None
        return Crs(wkt=self.wkt)


def stored_crs(organization: object, code: object, definitions: dict[str, object]) -> Crs:
    """The CRS of one row, given its WKT 2 and WKT 1 definitions by column, in that order."""
    known = (
        isinstance(organization, str) and organization.upper() not in ("", "NONE") and isinstance(code, int)
    )
    texts = tuple(
        (column, text)
        for column, text in definitions.items()
        if isinstance(text, str) and text.strip().lower() not in ("", "undefined")
    )
    wkt = next((text for _, text in texts if "[" in text), None)
    return Crs(f"{str(organization).upper()}:{code}" if known else None, wkt, texts)


def metres_per_unit(crs: pyproj.CRS) -> float:
    """Estimate the metres in one unit of a CRS. For degrees, that is along a meridian."""
    return crs.axis_info[0].unit_conversion_factor * (EARTH_RADIUS_M if crs.is_geographic else 1)


def is_wkt(text: str) -> bool:
    """Whether the text parses as the WKT of a CRS, be it a local or an undefined one."""
    return "[" in text and _read(text) is not None


def crs_from_text(text: str) -> Crs:
    """Read a CRS as a person types it: `EPSG:27700`, `epsg:27700`, `27700`, a URN or WKT."""
    text = text.strip()
    if match := re.fullmatch(r"(?:([A-Za-z_]+)\s*[: ]\s*)?(\d+)", text):
        return Crs(code=f"{(match[1] or 'EPSG').upper()}:{int(match[2])}")
    return Crs(wkt=text)


@lru_cache(maxsize=256)
def _read(text: str) -> pyproj.CRS | None:
    import pyproj

    try:
        return pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        return None


@lru_cache(maxsize=256)
def _parse(text: str | None) -> pyproj.CRS | None:
    crs = _read(text) if text else None
    if crs is None:
        return None
    if crs.is_bound and crs.source_crs:
        crs = crs.source_crs
    return None if crs.is_engineering or _UNDEFINED_NAME.match(crs.name) else crs


@lru_cache(maxsize=256)
def _identify(text: str | None) -> str | None:
    crs = _parse(text)
    authority = crs.to_authority(min_confidence=70) if crs else None
    code = ":".join(authority) if authority else None
    return None if text and code and _is_shifted(text, code) else code


def _is_shifted(wkt: str, code: str) -> bool:
    """Whether the WKT's unnamed datum shifts to WGS 84 otherwise than the datum of the code does."""
    import pyproj

    own, known = pyproj.CRS.from_user_input(wkt), _parse(code)
    unnamed = own.is_bound and own.datum and "unknown" in own.datum.name.lower()
    if not (unnamed and known and known.area_of_use):
        return False
    west, south, east, north = known.area_of_use.bounds
    point = pyproj.Transformer.from_crs(4326, known, always_xy=True).transform(
        (west + east) / 2, (south + north) / 2
    )
    ends = [pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*point) for crs in (own, known)]
    return math.dist(*ends) > _SAME_DATUM_DEGREES


@lru_cache(maxsize=256)
def _same(first: Crs, second: Crs) -> bool:
    if first.proj is None or second.proj is None:
        return first.proj is second.proj
    if first.proj.equals(second.proj, ignore_axis_order=True):
        return True
    codes = [crs.code if _parse(crs.code) else _identify(crs.wkt) for crs in (first, second)]
    one, other = map(_parse, codes)
    return one is not None and other is not None and one.equals(other, ignore_axis_order=True)


def _project_alike(known: pyproj.CRS, other: pyproj.CRS) -> bool:
    """Whether two CRSs have one ellipsoid, and project a sample point to the same coordinates."""
    import pyproj

    if known.ellipsoid and other.ellipsoid:
        difference = abs(known.ellipsoid.semi_major_metre - other.ellipsoid.semi_major_metre)
        if difference > _SAME_POSITION_METRES:
            return False
    if not (known.is_projected and other.is_projected and known.area_of_use):
        return True
    west, south, east, north = known.area_of_use.bounds
    longitude, latitude = (3 * west + east) / 4, (3 * south + north) / 4
    try:
        points = [pyproj.Proj(crs)(longitude, latitude) for crs in (known, other)]
    except pyproj.exceptions.ProjError:
        return True
    return math.dist(*points) <= _SAME_POSITION_METRES
