"""The checks of `class: network` with GeoPandas, an STRtree and SciPy, for a layer in metres."""

import sys

import geopandas
import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

lines = geopandas.read_file(sys.argv[1], columns=[], use_arrow=True).geometry.to_numpy()
tree, count = shapely.STRtree(lines), len(lines)
found = {"self_intersections": (~shapely.is_simple(lines)).sum()}

first, second = tree.query(lines)
first, second = first[first < second], second[first < second]
insides = shapely.relate_pattern(lines[first], lines[second], "T********")
first, second = first[insides], second[insides]
common = shapely.intersection(lines[first], lines[second])
found["shared_stretches"] = (shapely.length(common) > 0.01).sum()
found["crossing pairs"] = (shapely.length(common) == 0).sum()

xy = shapely.get_coordinates(lines)
stops = shapely.get_num_coordinates(lines).cumsum()
ends = xy[np.column_stack([np.r_[0, stops[:-1]], stops - 1]).ravel()]
_, first_end, node_of, degrees = np.unique(ends[:, 0] + 1j * ends[:, 1], True, True, True)
nodes = shapely.points(ends[first_end])
node, line = tree.query(nodes, "dwithin", 0.01)
inside = (node_of[2 * line] != node) & (node_of[2 * line + 1] != node)
found["unsplit_junctions"] = degrees[node[inside]].sum()
touching = np.bincount(node, minlength=len(nodes))
found["pseudo_nodes"] = ((degrees == 2) & (touching == 2)).sum()
loose = np.flatnonzero((degrees == 1) & (touching == 1))
found["dangles"] = len(loose)
end, near = tree.query(nodes[loose], "dwithin", 1)
missed = near != first_end[loose[end]] // 2
distances = shapely.distance(nodes[loose[end[missed]]], lines[near[missed]])
found["near_misses"] = len(np.unique(end[missed][distances < 1]))

graph = coo_array((np.ones(len(line), dtype=bool), (line, count + node)), shape=(count + len(nodes),) * 2)
parts = connected_components(graph, directed=False)[1][:count]
found["islands"] = len(np.bincount(parts, shapely.length(lines))) - 1
print(", ".join(f"{number:,} {name}" for name, number in found.items()))
