"""The defects of a network in which something flows from each line's start to its end."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats
from airflow_gpkg_quality.spatial.coverage.defects import Defects
from airflow_gpkg_quality.spatial.network.building import Network
from airflow_gpkg_quality.spatial.network.faults import Load, at_ends, of_groups
from airflow_gpkg_quality.spatial.network.graph import strong_components
from airflow_gpkg_quality.spatial.network.lines import HEIGHT_ROUNDING_M
from airflow_gpkg_quality.spatial.network.point_defects import PointDefects
from airflow_gpkg_quality.spatial.network.tables import first_of_each
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK


def cycles(network: Network, load: Load) -> Defects:
    """A defect for each group of lines along which the flow comes back to where it was."""
    joins, ends = network.joins, np.arange(len(network.nodes))
    # The flow passes a line's start, the junctions on its inside, and its end.
    lines = np.r_[ends >> 1, joins.other]
    order = np.lexsort((np.r_[np.where(ends & 1, np.inf, -1), joins.other_station], lines))
    lines, nodes = lines[order], network.nodes[np.r_[ends, 2 * joins.line + joins.side][order]]
    is_ring = network.lengths[lines[1:]] > 2 * network.tolerances.touch_m
    is_ring &= (order[:-1] < len(ends)) & (order[1:] < len(ends))
    arcs = np.flatnonzero((lines[1:] == lines[:-1]) & ((nodes[1:] != nodes[:-1]) | is_ring))
    tails, heads = nodes[arcs], nodes[arcs + 1]
    labels = strong_components(len(ends), tails, heads) if len(arcs) else ends
    circling = arcs[labels[tails] == labels[heads]]
    circling = circling[first_of_each(lines[circling])]
    return of_groups(network, lines[circling], labels[nodes[circling]], load)


def sinks(network: Network, outlets: Bools | bool = False) -> Defects:
    """A defect for each node that lines flow into and none leaves, unless one of its ends is in `outlets`."""
    drained = np.zeros(len(network.nodes), dtype=bool)
    drained[network.nodes[::2]] = drained[network.nodes[outlets | network.on_inside]] = True
    ends = 2 * np.flatnonzero(~drained[network.nodes[1::2]]) + 1
    _, firsts, sink = np.unique(network.nodes[ends], return_index=True, return_inverse=True)
    order = sink.argsort(kind="stable")
    return (
        at_ends(network, ends[firsts])
        .expanded(slice(None))
        ._replace(defect_of=sink[order], rows=network.features[ends[order] >> 1])
    )


def heights_by_feature(network: Network, starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
    """The height of each end and the climb of each line, given each feature's height at its two ends."""
    heights = np.where(network.free_ends, np.column_stack([starts, ends])[network.features].ravel(), np.nan)
    lasts = np.flatnonzero(network.free_ends[1::2])
    lasts = lasts[first_of_each(network.features[lasts])]
    climbs = np.full(len(network.features), np.nan)
    climbs[lasts] = (ends - starts)[network.features[lasts]]
    return heights, climbs


def uphill(network: Network, climbs: Floats) -> PointDefects:
    """A defect at the end of each line that `climbs` by more than the tolerance."""
    lines = np.flatnonzero(climbs > _level_m(network))
    return at_ends(network, 2 * lines + 1, sizes=climbs[lines])


def steps_up(network: Network, heights: Floats) -> PointDefects:
    """A defect for each line that ends below all the lines that leave its node. `heights` are the ends'."""
    starts = np.arange(0, len(heights), 2)
    # A line of unknown height may be the way down.
    lowest = starts[first_of_each(network.nodes[::2], by=[np.nan_to_num(heights[::2], nan=-np.inf)])]
    way_on = np.full(len(heights), -1)
    way_on[network.nodes[lowest]] = lowest
    ends, onward = starts + 1, way_on[network.nodes[1::2]]
    steps = heights[onward] - heights[ends]
    up = (onward >= 0) & (steps > _level_m(network)) & ~network.on_inside[ends]
    return at_ends(network, ends[up], onward[up] >> 1, sizes=steps[up])


def _level_m(network: Network) -> float:
    """The greatest rise that still counts as level."""
    return network.tolerances.touch_m * (1 + RELATIVE_SLACK) + HEIGHT_ROUNDING_M
