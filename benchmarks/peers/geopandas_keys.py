"""The checks of `benchmarks.keys` in GeoPandas, each of which gives its offending rows.

python -m benchmarks.peers.geopandas_keys CASE FILE CODES plain|tuned
"""

import sys

import geopandas
import numpy as np
import pandas as pd
import shapely


def short_names(rows):
    """Every name has six letters or more. This is also the function that `python:` names."""
    return rows[rows["name"].str.len() < 6]


def _unknown_streets(rows, path, **options):
    streets = geopandas.read_file(path, layer="streets", **options)
    known = pd.MultiIndex.from_frame(streets[["council", "street"]])
    return ~pd.MultiIndex.from_frame(rows[["council", "street"]]).isin(known)


def _backward(rows):
    parts, owners = shapely.get_parts(rows.geometry.array, return_index=True)
    rings, polygons = shapely.get_rings(parts, return_index=True)
    is_outer = np.r_[True, polygons[1:] != polygons[:-1]]
    return np.isin(np.arange(len(rows)), owners[polygons[shapely.is_ccw(rings) != is_outer]])


def _too_low(rows):
    xyz, owners = shapely.get_coordinates(rows.geometry.array, include_z=True, return_index=True)
    return np.isin(np.arange(len(rows)), owners[xyz[:, 2] < 0])


def main(case: str, path: str, codes: str, manner: str) -> None:
    """The tuned manner reads through Arrow, and only the columns and geometry that the check needs."""
    arrow = {"use_arrow": True} if manner == "tuned" else {}
    columns, geometry, check = {
        "nothing": ([], True, lambda f: f.index < 0),
        "unique": (["council", "ref"], False, lambda f: f.duplicated(["council", "ref"], keep=False)),
        "references": (["council", "street"], False, lambda f: _unknown_streets(f, path, **arrow)),
        "allowed": (["use"], False, lambda f: ~f["use"].isin(pd.read_csv(codes, dtype=str)["code"])),
        "repeated": (["use", "size"], False, lambda f: f["use"].isin(["U1", "U2"]) & f["size"].isna()),
        "text": (["name"], False, lambda f: ~f["name"].str.len().between(6, 12)),
        "equals": (["size"], True, lambda f: (f["size"] - f.area).abs() > 0.01 * f.area),
        "orientation": ([], True, _backward),
        "single_part": ([], True, lambda f: f.count_geometries() > 1),
        "max_vertices": ([], True, lambda f: f.count_coordinates() > 12),
        "area": ([], True, lambda f: ~f.area.between(100, 5000)),
        "area_degrees": ([], True, lambda f: ~f.to_crs(6933).area.between(100, 5000)),
        "simple": ([], True, lambda f: ~f.is_simple),
        "length": ([], True, lambda f: f.length < 10),
        "z": ([], True, _too_low),
        "python": (["name"], True, lambda f: f.index.isin(short_names(f).index)),
    }[case]
    needed = {"columns": columns, "read_geometry": geometry} if arrow else {}
    print(int(check(geopandas.read_file(path, layer="features", **arrow, **needed)).sum()))


if __name__ == "__main__":
    main(*sys.argv[1:])
