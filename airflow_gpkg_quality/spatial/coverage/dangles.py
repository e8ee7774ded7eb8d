"""Line ends that touch nothing."""

import numpy as np
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.spatial import boxes
from airflow_gpkg_quality.spatial.boxes import measurable
from airflow_gpkg_quality.spatial.coverage.defects import Defects
from airflow_gpkg_quality.spatial.coverage.nearness import edges_near
from airflow_gpkg_quality.spatial.coverage.tiles import within_reach
from airflow_gpkg_quality.spatial.edges import Edges, moves_on, rings_at
from airflow_gpkg_quality.spatial.scale import MetricScale
from airflow_gpkg_quality.spatial.widths import RELATIVE_SLACK


def dangles(geometries: Geometries, tile: Floats, metres: float, scale: MetricScale) -> Defects:
    """A defect for each line end in the tile that is over `metres` from any line, its own included.

    Its size is the length of the line.
    """
    vertices = geometries.vertices
    is_line = (vertices.kinds == Kind.LINE) & measurable(geometries)[vertices.rows]
    lines = np.flatnonzero(is_line)
    ends = np.column_stack([vertices.offsets[lines], vertices.offsets[lines + 1] - 1]).ravel()
    _, first, counts = np.unique(
        vertices.x[ends] + 1j * vertices.y[ends], return_index=True, return_counts=True
    )
    ends = np.sort(ends[first[counts == 1]])
    ends = ends[boxes.owns(tile, vertices.x[ends], vertices.y[ends])]
    x, y, line_of = vertices.x[ends], vertices.y[ends], rings_at(vertices, ends)

    starts = np.flatnonzero(moves_on(vertices) & is_line.repeat(vertices.counts))
    edges = Edges.between(vertices, starts, starts + 1, rings_at(vertices, starts))
    line_scale = scale.at(*(vertices.ring_bounds[:2] / 2 + vertices.ring_bounds[2:] / 2))
    steps = np.zeros(len(vertices.x))
    steps[starts + 1] = np.hypot(
        *line_scale.select(edges.owners).metres(edges.x1 - edges.x0, edges.y1 - edges.y0)
    )
    travelled = np.nan_to_num(steps).cumsum()

    loose, local_scales = np.ones(len(ends), dtype=bool), scale.at(x, y)
    for end, edge in edges_near(edges, within_reach(boxes.around(x, y), metres, scale)):
        near, local = edges.select(edge), local_scales.select(end)
        allowed = metres * (1 + RELATIVE_SLACK) + boxes.rounding(near.boxes) * local.most
        touches = near.distances(x[end], y[end], local) <= allowed
        # An end is always close to the stretch of its own line that leads up to it.
        way = np.minimum(*(np.abs(travelled[starts[edge] + side] - travelled[ends[end]]) for side in (0, 1)))
        loose[end[touches & ((near.owners != line_of[end]) | (way > 2 * allowed))]] = False
    lengths = np.bincount(edges.owners, np.nan_to_num(steps[starts + 1]), len(is_line)).astype(np.float64)
    locations = shapely.points(x[loose], y[loose])
    return Defects.of_rows(locations, lengths[line_of[loose]], vertices.rows[line_of[loose]])
