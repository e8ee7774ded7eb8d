"""Hold a network's links to the layer of nodes that they name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
import shapely

from airflow_gpkg_quality.contract.network import Nodes, Outlets
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Finding, business_id, show
from airflow_gpkg_quality.geopackage.batches import Selection, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Floats, Ints
from airflow_gpkg_quality.rules.base import CannotJudge, Target
from airflow_gpkg_quality.rules.relations.base import spelt_as_in
from airflow_gpkg_quality.rules.relations.keys import key_of, keys_of
from airflow_gpkg_quality.rules.topology.kinds import kinds_in, require_kind
from airflow_gpkg_quality.rules.topology.network.links import Links, column_of
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.network.building import Network
from airflow_gpkg_quality.spatial.network.tables import first_of_each
from airflow_gpkg_quality.spatial.reprojection import move_vertices

_SIDES = ("start", "end")


class Points(NamedTuple):
    """The rows of a layer of points, in the CRS of the links. A row without a position has NaN."""

    fids: Ints
    keys: list[Hashable]
    x: Floats
    y: Floats


def _layer(target: Target, name: str) -> Layer:
    try:
        return target.package.choose_layer(name, argument="the key `layer`")
    except GpkgQualityError as error:
        raise CannotJudge(f"the layer {name} cannot be used: {error}") from None


def read_points(target: Target, name: str, column: str | None = None, where: str | None = None) -> Points:
    layer = _layer(target, name)
    if layer.geometry is None:
        raise CannotJudge(f"{layer.name} has no geometry column")
    columns, chosen = (
        [spelt_as_in(layer, column)] if column else [],
        Selection(where=(where,) if where else ()),
    )
    fids, keys, positions = [np.empty(0, np.int64)], list[Hashable](), [np.empty((0, 2))]
    for batch in read_batches(target.package.connection, layer, columns, chosen):
        require_kind(f"the layer of nodes, {layer.name},", ["points"], kinds_in(batch.geometries))
        fids.append(batch.fids)
        keys += keys_of(batch.stored(columns[0])) if columns else ()
        positions.append(batch.geometries.centres)
    xy, ours = np.concatenate(positions), target.layer.crs
    if not layer.crs.same_as(ours):
        if not (layer.crs.proj and ours.proj):
            raise CannotJudge(f"{layer.name} is in {layer.crs}, and {target.layer.name} is in {ours}")
        known = np.isfinite(xy).all(axis=1)
        xy[known] = shapely.get_coordinates(
            move_vertices(shapely.points(xy[known]), layer.crs.proj, ours.proj)
        )
    return Points(np.concatenate(fids), keys, xy[:, 0], xy[:, 1])


def _distances(network: Network, ends: Ints, x: Floats, y: Floats) -> tuple[Floats, Bools]:
    """The metres from each end to its point, and whether the two meet."""
    at = network.x[ends], network.y[ends]
    local = network.tolerances.scale.at(*at)
    with np.errstate(invalid="ignore"):
        distances = np.hypot(*local.metres(x - at[0], y - at[1]))
    return distances, distances <= network.tolerances.touching(*at, local)


def _nearest_ends(network: Network, side: int, x: Floats, y: Floats) -> tuple[Ints, Floats, Bools]:
    """Each feature's free end on one side that is nearest its point, and what `_distances` says of it."""
    ends = 2 * np.flatnonzero(network.free_ends[side::2]) + side
    features = network.features[ends >> 1]
    distances, meet = _distances(network, ends, x[features], y[features])
    nearest = first_of_each(features, by=[distances]) if network.has_parts else slice(None)
    return ends[nearest], distances[nearest], meet[nearest]


def misplaced_ends(target: Target, links: Links, nodes: Nodes) -> Iterator[Finding]:
    """A finding for each end of a link that is not at the node it names. Swapped nodes make one."""
    network, points = links.network, read_points(target, nodes.layer, nodes.column)
    row_of = dict(zip(points.keys, range(len(points.keys)), strict=True))
    repeated = Counter(points.keys) if len(row_of) < len(points.keys) else {}
    for key in (None, *(key for key, count in repeated.items() if count > 1)):
        row_of.pop(key, None)
    columns = nodes.start, nodes.end
    rows = [
        np.fromiter(map(row_of.get, keys_of(column_of(target, network.fids, name)), repeat(-1)), np.int64)
        for name in columns
    ]
    x, y = np.append(points.x, np.nan), np.append(points.y, np.nan)
    own = [_nearest_ends(network, side, x[rows[side]], y[rows[side]]) for side in (0, 1)]
    crossed = [_nearest_ends(network, side, x[rows[1 - side]], y[rows[1 - side]])[2] for side in (0, 1)]
    swapped = crossed[0] & crossed[1]
    wrong = np.flatnonzero(~(own[0][2] & own[1][2]))
    features = network.features[own[0][0][wrong] >> 1]
    fids, unit = network.fids[features], network.tolerances.scale.length_unit
    cells = zip(*(column_of(target, fids, name) for name in columns), strict=True)
    for link, feature, fid, id_, named in zip(
        wrong, features, fids.tolist(), links.ids[features].tolist(), cells, strict=True
    ):
        for side, (ends, distances, meet) in enumerate(own):
            if meet[link] or (swapped[link] and side):
                continue
            node = f"its {_SIDES[side]} node {show(named[side])}"
            if swapped[link]:
                message = f"has its nodes swapped: it starts at {show(named[1])} and ends at {show(named[0])}"
            elif named[side] is None:
                message = f"names no {_SIDES[side]} node: {columns[side]} is NULL"
            elif rows[side][feature] < 0:
                count = repeated.get(key_of(named[side]), 0)
                message = f"{node} is {f'{count:,} times' if count else 'not'} in {nodes.layer}"
            elif not np.isfinite(distances[link]):
                message = f"{node} has no position"
            else:
                message = f"{_SIDES[side]}s {distances[link]:.4g} {unit} from {node}"
            yield _at(message, fid, id_, network.x[ends[link]], network.y[ends[link]])


def unused_nodes(target: Target, nodes: Nodes, where: str | None) -> tuple[int, Iterator[Finding]]:
    """The number of nodes, and a finding for each that no link names, in any layer that has these nodes."""
    points = read_points(target, nodes.layer, nodes.column)
    unused = set(points.keys)
    for name, keys in target.contract.layers.items():
        links, theirs = target.package.catalogue.layer(name), keys.nodes
        if not (links and theirs and theirs.layer.casefold() == nodes.layer.casefold()):
            continue
        columns = [spelt_as_in(links, column) for column in (theirs.start, theirs.end)]
        chosen = Selection(where=(where,) if where and links.name == target.layer.name else ())
        for batch in read_batches(target.package.connection, links, columns, chosen, geometry=False):
            unused.difference_update(*(keys_of(batch.stored(column)) for column in columns))
    # The fid is left out of the finding, where it would be taken for a link's.
    findings = (
        _at(
            f"no link names the node {show(key)} of {nodes.layer}",
            None,
            business_id(key),
            points.x[row],
            points.y[row],
        )
        for row, key in enumerate(points.keys)
        if key is None or key in unused
    )
    return len(points.keys), findings


def _at(message: str, fid: int | None, id_: int | float | str | None, x: float, y: float) -> Finding:
    if not np.isfinite(x + y):
        return Finding(message, fid, id_)
    return Finding(message, fid, id_, (float(x), float(y)), shapely.Point(x, y).wkb)


def outlet_ends(target: Target, links: Links, outlets: Outlets) -> Bools:
    """Which ends of the network's lines are at one of the outlets."""
    network = links.network
    named, wanted = np.zeros(len(network.fids), dtype=bool), set(outlets.ids)
    if wanted:
        nodes = target.layer_contract.nodes
        if nodes:
            names = column_of(target, network.fids, nodes.end)
        else:
            names = links.ids.tolist() if target.id_columns else network.fids.tolist()
        named[:] = [key in wanted for key in keys_of(names)]
    if outlets.where and not outlets.layer:
        chosen = [batch.fids for batch in target.batches(where=[outlets.where], geometry=False)]
        named |= np.isin(network.fids, np.concatenate([network.fids[:0], *chosen]))
    at_outlet = np.zeros(len(network.x), dtype=bool)
    at_outlet[1::2] = named[network.features]
    if outlets.layer:
        _, _, x, y = read_points(target, outlets.layer, where=outlets.where)
        reaches = within_reach(boxes.around(x, y), network.tolerances.touch_m, network.tolerances.scale)
        line, point = boxes.BoxIndex(reaches).meeting(boxes.around(network.x[1::2], network.y[1::2]))
        at_outlet[2 * line[_distances(network, 2 * line + 1, x[point], y[point])[1]] + 1] = True
    return at_outlet
