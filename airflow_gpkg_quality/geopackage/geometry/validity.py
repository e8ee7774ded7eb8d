"""Ask GEOS why geometries are invalid."""

import math

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import curves
from airflow_gpkg_quality.geopackage.geometry.arrays import Shapes

# The reason, and the x and y of the place.
Fault = tuple[str, float, float]

_FINEST_STEP_DEGREES = 0.02
_MOST_INVENTED_VERTICES = 2_000_000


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
    reason, _, place = (text or "GEOS cannot build the geometry").partition("[")
    if not place:
        return reason, math.nan, math.nan
    x, y, *_ = place[:-1].split()
    return reason, float(x), float(y)


def fault_of_curve(wkb: bytes, coarse: Fault) -> Fault | None:
    """Look again at a curved geometry whose chords are invalid. None if only the chords are to blame.

    A chord cuts inside its arc, and so can cross a ring that the arc clears or touches. With much shorter
    chords such a fault vanishes, or moves and leaves no more area in doubt than lies between arc and chord.
    """
    import shapely

    most_arcs = len(wkb) / 32
    step = min(max(_FINEST_STEP_DEGREES, 360 * most_arcs / _MOST_INVENTED_VERTICES), curves.STEP_DEGREES / 2)
    shapes = shapely.from_wkb(curves.linearise([wkb], step), on_invalid="ignore")
    fine = faults(shapes).get(0)
    if fine is None or fine[1:] == coarse[1:] or not np.isfinite(fine[1:]).all():
        return fine
    shape = shapes[0]
    try:
        in_doubt = abs(shape.area - shapely.make_valid(shape).area)
        lobes = abs(shape.area - shapely.make_valid(shape, method="structure").area)
    except shapely.errors.GEOSException:
        return fine
    between_arcs_and_chords = shape.length**2 * (1 - math.cos(math.radians(step / 2)))
    return None if max(in_doubt, lobes) <= between_arcs_and_chords else fine
