"""The defects of a network. Their rows are its features."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from airflow_gpkg_quality.geopackage.geometry import Kind, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.geopackage.geometry.vertices import offsets_of, spread
from airflow_gpkg_quality.spatial.coverage.defects import Defects, distinct_pairs
from airflow_gpkg_quality.spatial.edges import Edges
from airflow_gpkg_quality.spatial.network.building import Network
from airflow_gpkg_quality.spatial.network.graph import components
from airflow_gpkg_quality.spatial.network.insides import feature_pairs
from airflow_gpkg_quality.spatial.network.point_defects import PointDefects
from airflow_gpkg_quality.spatial.network.reading import Rows
from airflow_gpkg_quality.spatial.network.tables import first_of_each, select
from airflow_gpkg_quality.spatial.paths import line_paths, paths_of
from airflow_gpkg_quality.text import plural

# A finding about a group of lines names and shows this many, the longest.
MOST_LINES_SHOWN = 200
_FEATURES_AT_ONCE = 50_000

Load = Callable[[Ints], Rows]


def at_points(
    network: Network, x: Floats, y: Floats, *lines: Ints, sizes: Floats | None = None
) -> PointDefects:
    """A defect at each point, which involves one line from each of the arrays in `lines`."""
    return PointDefects(
        x, y, np.column_stack([network.features[some] for some in lines]).astype(np.int32), sizes
    )


def at_ends(network: Network, ends: Ints, *others: Ints, sizes: Floats | None = None) -> PointDefects:
    """A defect at each end, which involves its line and one from each of the arrays in `others`."""
    return at_points(network, network.x[ends], network.y[ends], ends >> 1, *others, sizes=sizes)


def dangles(network: Network) -> PointDefects:
    """A defect for each end that touches nothing. Its size is the length of its line."""
    ends = np.flatnonzero(network.loose)
    return at_ends(network, ends, sizes=network.lengths[ends >> 1])


def crossings(network: Network) -> PointDefects:
    found = network.crossings
    found = select(found, first_of_each(feature_pairs(network.features, found), found.x, found.y))
    return at_points(network, found.x, found.y, found.line, found.other)


def unsplit_junctions(network: Network) -> PointDefects:
    """A defect for each feature that ends on the inside of a line, once for each node."""
    found = select(network.junctions, ~network.junctions.apart)
    ends = 2 * found.line + found.side
    once = first_of_each(network.features[found.line], network.nodes[ends], network.features[found.other])
    return at_ends(network, ends[once], found.other[once])


def near_misses(network: Network) -> PointDefects:
    """A defect for each undershoot and overshoot. Two ends that miss each other make one."""
    found = network.near_misses
    ends, short = 2 * found.line + found.side, np.isnan(found.station)
    gap = np.sort([network.x[ends] + 1j * network.y[ends], found.x + 1j * found.y], axis=0)
    once = first_of_each(*gap.real, *gap.imag, by=[ends])
    once = once[ends[once].argsort()]
    defects = at_ends(network, ends[once], found.other[once], sizes=found.distance[once])
    return defects._replace(remarks=np.array(["overshoots", "undershoots"], object)[short[once].astype(int)])


def pseudo_nodes(network: Network, agree: Callable[[Ints, Ints], Bools] | None = None) -> PointDefects:
    """A defect for each node at which two features end and nothing else meets, if `agree` says they do."""
    later = np.flatnonzero(
        (network.degrees == 2) & ~network.on_inside & (network.nodes != np.arange(len(network.x)))
    )
    later = later[network.nodes[later].argsort()]
    first, second = network.features[network.nodes[later] >> 1], network.features[later >> 1]
    later = later[(first != second) & (agree(first, second) if agree else True)]
    return at_ends(network, network.nodes[later], later >> 1)


def shared_stretches(network: Network) -> Defects:
    """A defect for each pair of features that run together. Its size is the length that they share."""
    found = network.stretches
    found = select(found, feature_pairs(network.features, found).argsort(kind="stable"))
    _, firsts, pair = np.unique(feature_pairs(network.features, found), True, True)
    last = Edges(*found[2:6], pair).ends_chain()
    last[firsts - 1] = True
    wanted = np.column_stack([np.ones_like(last), last]).ravel()
    x, y = np.column_stack(found[2:6]).reshape(-1, 2)[wanted].T
    lasts = np.flatnonzero(last)
    paths = paths_of(x, y, np.diff(lasts, prepend=-1) + 1, pair[lasts], Kind.LINE)
    sizes = np.bincount(pair, found.length).astype(np.float64)
    return Defects.of_rows(paths, sizes, *(network.features[lines[firsts]] for lines in found[:2]))


def self_overlaps(network: Network) -> Defects:
    """A defect for each feature that runs along itself, if the network was searched for that."""
    defects = shared_stretches(network)
    return Defects.of_rows(defects.locations, defects.sizes, defects.rows[::2])


def islands(network: Network, load: Load) -> Defects:
    """A defect for each connected part but the longest. Its size is its length."""
    count, joins, crossed = len(network.lengths), network.joins, network.crossings
    # Lines that have a vertex in common are connected, as in OpenStreetMap.
    crossed = select(crossed, (crossed.station % 1 == 0) & (crossed.other_station % 1 == 0))
    connected = (np.arange(2 * count) >> 1, network.nodes >> 1), joins[:2], crossed[:2], network.stretches[:2]
    parts = components(count, *np.hstack(connected))
    main = np.bincount(parts, network.lengths, 1).argmax()
    lines = np.flatnonzero(parts != main)
    return of_groups(network, lines, parts[lines], load)


def of_groups(network: Network, lines: Ints, groups: Ints, load: Load) -> Defects:
    """A defect for each group of lines. Its size is their length, and its remark is their number."""
    _, groups, counts = np.unique(groups, return_inverse=True, return_counts=True)
    sizes = np.bincount(groups, network.lengths[lines]).astype(np.float64)
    order = np.lexsort((-network.lengths[lines], groups))
    shown = np.sort(order[spread(offsets_of(counts)[:-1], np.minimum(counts, MOST_LINES_SHOWN))])
    lines, groups = lines[shown], groups[shown]
    paths, order = _paths(network, lines, load), groups.argsort(kind="stable")
    at = spread(paths.offsets[order], paths.counts[order])
    paths = paths_of(paths.x[at], paths.y[at], paths.counts[order], groups[order], Kind.LINE)
    remarks = np.array([plural(count, "line") for count in counts.tolist()], object)
    return Defects(paths, sizes, *distinct_pairs(groups, network.features[lines]), remarks=remarks)


def _paths(network: Network, lines: Ints, load: Load) -> Vertices:
    """Read again the vertices of some lines, which must ascend."""
    wanted = np.zeros(len(network.features), dtype=bool)
    wanted[lines] = True
    features = np.flatnonzero(np.bincount(network.features[lines]))
    x, y, counts = [np.empty(0)], [np.empty(0)], [np.empty(0, np.int64)]
    for start in range(0, len(features), _FEATURES_AT_ONCE):
        some = features[start : start + _FEATURES_AT_ONCE]
        geometries = load(network.fids[some]).geometries
        firsts, stops = (network.features.searchsorted(some, side) for side in ("left", "right"))
        vertices, paths = geometries.vertices, line_paths(geometries)[wanted[spread(firsts, stops - firsts)]]
        at = spread(vertices.offsets[paths], vertices.counts[paths])
        x.append(vertices.x[at])
        y.append(vertices.y[at])
        counts.append(vertices.counts[paths])
    return paths_of(
        np.concatenate(x), np.concatenate(y), np.concatenate(counts), np.arange(len(lines)), Kind.LINE
    )
