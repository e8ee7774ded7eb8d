"""Ask GEOS why geometries are invalid."""

import math
from collections.abc import Iterator
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import curves
from airflow_gpkg_quality.geopackage.geometry.arrays import Shapes

# The reason, and the x and y of the location.
Fault = tuple[str, float, float]

_FINE_STEP_DEGREES = 0.05
_FINE_BYTES = 32_000  # about 1,000 arcs, of up to 7,200 chords each


def faults(shapes: Shapes) -> dict[int, Fault]:
    """The fault of each invalid shape, by position. A None counts as one that GEOS could not build."""
    import shapely

    try:
        with np.errstate(all="ignore"):
            reasons = shapely.is_valid_reason(shapes)
    except shapely.errors.GEOSException as error:
        # Absurdly large or small coordinates can do this. Halving finds the rows that are to blame.
        if len(shapes) == 1:
            return {0: (f"GEOS cannot judge the geometry ({str(error).strip()})", math.nan, math.nan)}
        half = len(shapes) // 2
        return faults(shapes[:half]) | {half + at: fault for at, fault in faults(shapes[half:]).items()}
    positions = np.flatnonzero(reasons != "Valid Geometry")
    return dict(zip(positions.tolist(), map(_fault, reasons[positions].tolist()), strict=True))


def _fault(text: str | None) -> Fault:
    reason, _, location = (text or "GEOS cannot build the geometry").partition("[")
    if not location:
        return reason, math.nan, math.nan
    x, y, *_ = location[:-1].split()
    return reason, float(x), float(y)


def without_faults_of_chords(found: dict[int, Fault], curved: dict[int, bytes | None]) -> dict[int, Fault]:
    """Look again at the `curved` rows, given with their WKB, and drop those that only chords made invalid.

    A chord cuts inside its arc, and so can cross a ring that the arc clears or touches. With much shorter
    chords such a fault vanishes, or moves and leaves only slivers no wider than a chord strays.
    """
    found = dict(found)
    for row, shape in _finely_linearised(curved):
        fault = faults(np.array([shape])).get(0)
        if fault is None or (fault[1:] != found[row][1:] and _only_slivers_are_in_doubt(shape)):
            del found[row]
        else:
            found[row] = fault
    return found


def _finely_linearised(curved: dict[int, bytes | None]) -> Iterator[tuple[int, Any]]:
    """A few rows at a time, to bound memory. A row that alone is too large keeps the fault that it has."""
    import shapely

    sizes = {row: len(wkb) for row, wkb in curved.items() if wkb and len(wkb) <= _FINE_BYTES}
    groups = (end // _FINE_BYTES for end in accumulate(sizes.values()))
    for _, group in groupby(zip(groups, sizes, strict=True), itemgetter(0)):
        rows = [row for _, row in group]
        wkbs = curves.linearise([curved[row] for row in rows], _FINE_STEP_DEGREES)
        with np.errstate(all="ignore"):
            shapes = shapely.from_wkb(wkbs, on_invalid="ignore")
        yield from zip(rows, shapes, strict=True)


def _only_slivers_are_in_doubt(shape: Any) -> bool:
    """Whether, slivers apart, each ring encloses one face and a repair would change no area."""
    import shapely

    with np.errstate(all="ignore"):
        length = shapely.length(shape)
        if not np.isfinite(length * length):
            return False
        stray = length * math.radians(_FINE_STEP_DEGREES) ** 2
        rings = shapely.get_rings(shapely.get_parts(shape))
        try:
            faces = shapely.get_parts(shapely.polygonize([shapely.node(shapely.multilinestrings(rings))]))
            repaired = shapely.make_valid(shape)
        except shapely.errors.GEOSException:
            return False
        wide = 2 * shapely.area(faces) > stray * shapely.length(faces)
        return bool(0 < len(rings) == wide.sum() and abs(repaired.area - shape.area) <= stray * length)
