"""Measure the width of polygons, which is the diameter of the largest circle that fits inside."""

import numpy as np
import shapely
from shapely import GeometryType

from airflow_gpkg_quality.geopackage.geometry import Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints, Shapes
from airflow_gpkg_quality.geopackage.geometry.vertices import spread
from airflow_gpkg_quality.spatial.edges import edges_of
from airflow_gpkg_quality.spatial.parts import parts_of
from airflow_gpkg_quality.spatial.paths import Locations, next_in_group, polygons_of
from airflow_gpkg_quality.spatial.scale import LocalScale, MetricScale

# On a millimetre grid many things are exactly as wide as the tolerance. Rounding must not decide those.
RELATIVE_SLACK = 1e-5
# Beyond this, trying each vertex against each edge takes longer than GEOS does.
_MOST_CHORD_VERTICES = 20
# The time that GEOS takes to erode a shape grows with the square of its rings and of its narrow places.
_MOST_ERODED_VERTICES = 400
# GEOS smooths a ring by 1% of the distance before it erodes it, in a way that depends on the first vertex.
_SURELY_ERODED = 0.95
# Up to this, trying each two edges is quicker than erosion.
_MOST_PAIRED_VERTICES = 12
_PAIRS_AT_ONCE = 50_000


def surely_holds(areas: Floats, perimeters: Floats, holes: Ints | int, radius: float | Floats) -> Bools:
    """True only if a circle of `radius` fits: there is more area than lies that close to the boundary."""
    return areas > perimeters * radius + np.pi * radius**2 * holes


def wider_than(locations: Locations, metres: float, scale: MetricScale) -> Bools:
    """Which valid polygons or multipolygons are wider than `metres`. An empty one is not."""
    radius = metres * (1 + RELATIVE_SLACK) / 2
    if not isinstance(locations, Vertices):
        return _holds_circle(locations, radius, scale)
    surely, perhaps = rings_wider_than(locations, metres, scale)
    wide = np.full(locations.row_count, not radius)
    wide[locations.rows[surely]] = True
    unsure = np.flatnonzero(perhaps & ~wide[locations.rows])
    wide[locations.rows[unsure[_holds_circle(polygons_of(locations, unsure), radius, scale)]]] = True
    return wide


def rings_wider_than(rings: Vertices, metres: float, scale: MetricScale) -> tuple[Bools, Bools]:
    """Which rings, each taken as a polygon, are surely wider than `metres`, and which may be."""
    radius, local = metres * (1 + RELATIVE_SLACK) / 2, scale.at_shapes(rings).select(rings.rows)
    areas = np.abs(rings.ring_areas) * local.area
    surely = surely_holds(areas, rings.ring_lengths * local.most, 0, radius)
    perhaps = areas >= np.pi * radius**2
    unsure = np.flatnonzero(perhaps & ~surely)
    perhaps[unsure] = _longest_chords(rings, unsure, local) >= 2 * radius * (1 - RELATIVE_SLACK)
    return surely, perhaps


def _longest_chords(rings: Vertices, which: Ints, local: LocalScale) -> Floats:
    """An upper bound on each ring's width in metres: the longest line across its main axis."""
    chords, counts = np.full(len(which), np.inf), rings.counts[which]
    for count in np.unique(counts[counts <= _MOST_CHORD_VERTICES]).tolist():
        some = which[counts == count]
        at = rings.offsets[some] + np.arange(count)[:, None]
        x, y = local.select(some).metres(rings.x[at] - rings.x[at[0]], rings.y[at] - rings.y[at[0]])
        points = x + 1j * y
        farthest = points[np.abs(points).argmax(axis=0), np.arange(len(some))]
        points *= np.abs(farthest) / farthest
        along, across = points.real, points.imag
        # The length inside changes evenly between vertices, so it is greatest just before or after one.
        run, rise, longest = np.diff(along, axis=0), np.diff(across, axis=0), np.zeros(len(some))
        for spot in along[:-1]:
            heights = across[:-1] + rise * ((spot - along[:-1]) / np.where(run, run, 1)).clip(0, 1)
            for passed in (along <= spot, along < spot):
                longest = np.maximum(longest, np.abs((heights * np.diff(1.0 * passed, axis=0)).sum(axis=0)))
        chords[counts == count] = longest
    return chords


def narrower_than(shapes: Shapes, metres: float, scale: MetricScale) -> Bools:
    return ~_holds_circle(shapes, metres * (1 - RELATIVE_SLACK) / 2, scale)


def _holds_circle(shapes: Shapes, radius: float, scale: MetricScale) -> Bools:
    if not radius:
        return np.asarray(~shapely.is_empty(shapes), dtype=bool)
    local = scale.at_shapes(shapes)
    areas = shapely.area(shapes) * local.area
    most_holes = shapely.get_num_coordinates(shapes) // 4
    holds = surely_holds(areas, shapely.length(shapes) * local.most, most_holes, radius)
    unsure = np.flatnonzero(~holds & (areas >= np.pi * radius**2))
    pieces, piece_of = scale.in_metres(shapes[unsure]), unsure
    while len(pieces):
        pieces, within = parts_of(pieces, GeometryType.POLYGON)
        roomy = ~holds[piece_of[within]] & (shapely.area(pieces) >= np.pi * radius**2)
        pieces, piece_of = pieces[roomy], piece_of[within[roomy]]
        bounds = shapely.bounds(pieces)
        large = shapely.get_num_coordinates(pieces) > _MOST_ERODED_VERTICES
        large &= (bounds[:, 2:] - bounds[:, :2]).max(axis=1) > 16 * radius
        holds[piece_of[~large][_survives_erosion(pieces[~large], radius)]] = True
        large &= ~holds[piece_of]
        pieces, piece_of = _halves(pieces[large], radius), np.tile(piece_of[large], 2)
    return holds


def _halves(polygons: Shapes, radius: float) -> Shapes:
    """Cuts polygons into halves that overlap, so that any circle lies whole in one. Firsts come first."""
    first = shapely.bounds(polygons) + radius * np.array([-1, -1, 1, 1])
    second, each = first.copy(), np.arange(len(first))
    axis = (first[:, 2:] - first[:, :2]).argmax(axis=1)
    middle = (first[each, axis] + first[each, axis + 2]) / 2
    first[each, axis + 2], second[each, axis] = middle + 1.5 * radius, middle - 1.5 * radius
    halves: Shapes = shapely.intersection(np.tile(polygons, 2), shapely.box(*np.r_[first, second].T))
    return halves


def _survives_erosion(polygons: Shapes, radius: float) -> Bools:
    """Which polygons hold a circle of `radius`. GEOS's search for one gives up early in a long strip."""
    survives, left = np.zeros(len(polygons), dtype=bool), np.ones(len(polygons), dtype=bool)
    counts = shapely.get_num_coordinates(polygons)
    for share in (_SURELY_ERODED, 1):
        some = np.flatnonzero(left & (counts > _MOST_PAIRED_VERTICES))
        # GEOS guesses whether a ring of few vertices has been eroded away, and is sometimes wrong.
        dense = shapely.segmentize(polygons[some], shapely.length(polygons[some]) / 9)
        cores = shapely.buffer(dense, -share * radius)
        # GEOS can turn a small ring inside out instead of eroding it away, so its centres are tested.
        survives[some] = _offers_centre(polygons[some], cores, radius)
        left[some] = ~survives[some] & (~shapely.is_empty(cores) | (share == 1))
    rest = np.flatnonzero(left)
    portions = (counts[rest] ** 2).cumsum() // _PAIRS_AT_ONCE
    for some in np.split(rest, np.flatnonzero(np.diff(portions)) + 1):
        survives[some] = _have_centres(polygons[some], radius)
    return survives


def _offers_centre(polygons: Shapes, cores: Shapes, radius: float) -> Bools:
    """Which polygons hold a circle of `radius` around some point of their core."""
    centres = shapely.point_on_surface(cores)
    clear = shapely.distance(centres, shapely.boundary(polygons)) >= radius
    return np.asarray(clear & shapely.intersects(polygons, centres))


def _have_centres(polygons: Shapes, radius: float) -> Bools:
    """Which polygons hold a circle of `radius`. One that fits can be moved until it touches in two places."""
    x, y, polygon_of = _wedged_centres(polygons, radius)
    rims = shapely.boundary(polygons)[polygon_of]
    clear = shapely.distance(shapely.points(x, y), rims) >= radius * (1 - RELATIVE_SLACK / 2)
    clear[clear] = shapely.intersects_xy(polygons[polygon_of[clear]], x[clear], y[clear])
    return np.bincount(polygon_of[clear], minlength=len(polygons)) > 0


def _wedged_centres(polygons: Shapes, radius: float) -> tuple[Floats, Floats, Ints]:
    """The centres of the circles that touch two of a polygon's edges or reflex corners, with its position."""
    rings, polygon_of = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    edges = edges_of(rings)
    owners, ends = polygon_of[edges.owners], edges.x1 + 1j * edges.y1
    runs = ends - (edges.x0 + 1j * edges.y0)
    lengths = np.abs(runs)
    ahead = runs / lengths
    # A circle that rolls along the inside of an edge has its centre on a track that starts here.
    tracks = ends - runs + 1j * radius * ahead
    reflex = (ahead[next_in_group(edges.owners)] / ahead).imag < 0
    counts = np.bincount(owners)[owners]
    first, second = np.arange(len(owners)).repeat(counts), spread(owners.searchsorted(owners), counts)

    with np.errstate(all="ignore"):
        one, other = first[first < second], second[first < second]
        start, way = (tracks[other] - tracks[one]) / ahead[one], ahead[other] / ahead[one]
        steps = -start.imag / way.imag
        crossing = np.where(np.abs(2 * steps - lengths[other]) <= lengths[other] + radius, steps, np.nan)
        rolled, alongs = [one], [start.real + crossing * way.real]

        one, corner = first[reflex[second]], second[reflex[second]]
        spot = (ends[corner] - tracks[one]) / ahead[one]
        half_chord = np.sqrt(radius**2 - spot.imag**2)
        edge = np.concatenate([*rolled, one, one])
        along = np.concatenate([*alongs, spot.real - half_chord, spot.real + half_chord])
        on_track = np.abs(2 * along - lengths[edge]) <= lengths[edge] + radius
        edge, along = edge[on_track], along[on_track]

        # Between two corners. Each pair comes in both orders, which gives the centres on both sides.
        one, corner = one[reflex[one]], corner[reflex[one]]
        half = (ends[corner] - ends[one]) / 2
        between = ends[one] + half * (1 + 1j * np.sqrt(radius**2 / np.abs(half) ** 2 - 1))
    real = np.isfinite(between)
    centres = np.r_[tracks[edge] + along * ahead[edge], between[real]]
    return centres.real, centres.imag, owners[np.r_[edge, one[real]]]
