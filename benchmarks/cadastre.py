"""ArcGIS's rules between the layers of a cadastre, for `benchmarks.relations`.

Both peers read through Arrow, without attributes. Like us, the first repairs invalid polygons, and gives or
takes 1 cm at points. The bare one trusts the polygons and compares exactly, as both do between lines.
"""

import json
import math
import sys
import tempfile
from functools import partial
from pathlib import Path

# By name: the layer, its relation, and the other layer.
RULES = {
    "contains": ("parcels", {"contains": "addresses", "count": 1}, "addresses"),
    "inside": ("addresses", {"inside": "parcels"}, "parcels"),
    "outlined": ("parcels", {"part": "boundary", "covered_by": "lot_lines"}, "lot_lines"),
    "noded": ("lot_lines", {"part": "ends", "covered_by": "corners"}, "corners"),
    "uncrossed": ("drives", {"avoids": "lot_lines", "allow": "touching"}, "lot_lines"),
    "covered": ("parcels", {"covered_by": "sheets"}, "sheets"),
}
SHEET_M = 500


def copies_of(like: list[str], count: int):
    """A real layer's valid polygons, repeated side by side."""
    import numpy as np
    import pyogrio
    import shapely

    from fixtures.parcels import SOUTH, WEST

    real = shapely.get_parts(shapely.force_2d(shapely.from_wkb(pyogrio.raw.read(like[0], layer=like[1])[2])))
    real = real[shapely.is_valid(real)]
    corner, far = shapely.total_bounds(real).reshape(2, 2)
    across = math.ceil(math.sqrt(count / len(real)))
    shifts = [(far - corner) * cell - corner + [WEST, SOUTH] for cell in np.ndindex(across, across)]
    return np.concatenate([shapely.transform(real, shift.__add__) for shift in shifts])[:count]


def write_cadastre(path: Path, count: int, like: list[str] | None, names: tuple[str, ...]) -> None:
    """Some layers of a cadastre of `count` parcels. Each but the parcels lacks one feature in a thousand."""
    import numpy as np
    import pyarrow as pa
    import shapely

    from fixtures.parcels import parcel_shapes, write_tables

    parcels = copies_of(like, count) if like else shapely.get_parts(parcel_shapes(np.arange(count), count))
    addresses, lot_lines = shapely.point_on_surface(parcels), shapely.get_parts(shapely.boundary(parcels))
    cells = np.unique(shapely.get_coordinates(addresses) // SHEET_M, axis=0) * SHEET_M
    layers = {
        "parcels": parcels,
        "addresses": addresses,
        "lot_lines": lot_lines,
        "corners": shapely.get_point(lot_lines, 0),
        "drives": shapely.shortest_line(addresses, shapely.get_point(shapely.get_exterior_ring(parcels), 0)),
        "sheets": shapely.box(*cells.T, *(cells + SHEET_M).T),
    }
    for name in names:
        shapes = layers[name]
        kept = shapes if name == "parcels" else np.delete(shapes, slice(999, None, 1000))
        table = pa.table({"geom": pa.array(shapely.to_wkb(kept), pa.binary())})
        write_tables(path, iter([table]), layer=name, geometry_type=kept[0].geom_type)


def with_geopandas(path: str, rule: str, manner: str) -> int:
    """Count the features that break a rule."""
    import geopandas
    import numpy as np
    import shapely

    ours, theirs = (
        geopandas.read_file(path, layer=layer, columns=[], use_arrow=True).geometry
        for layer in RULES[rule][::2]
    )
    bare = manner == "bare"
    polygons, points = (theirs, ours) if rule == "inside" else (ours, theirs)
    if not bare and rule in ("contains", "inside", "covered"):
        invalid = ~polygons.is_valid
        polygons[invalid] = polygons[invalid].make_valid()
    if rule in ("contains", "inside"):
        pairs = points.sindex.query(polygons, predicate="contains")
        if not bare:
            pairs = pairs[
                :, ~shapely.dwithin(polygons.boundary.values[pairs[0]], points.values[pairs[1]], 0.01)
            ]
        if rule == "inside":
            return len(ours) - len(np.unique(pairs[1]))
        return int((np.bincount(pairs[0], minlength=len(ours)) != 1).sum())
    if rule == "noded":
        near = {} if bare else {"predicate": "dwithin", "distance": 0.01}
        ends = (shapely.get_point(ours.values, end) for end in (0, -1))
        return len(ours) - len(np.intersect1d(*(theirs.sindex.query(end, **near)[0] for end in ends)))
    if rule == "uncrossed":
        rows, others = theirs.sindex.query(ours, predicate="intersects")
        return len(
            np.unique(rows[shapely.relate_pattern(ours.values[rows], theirs.values[others], "T********")])
        )
    ours = ours.boundary if rule == "outlined" else ours
    # Only what no single feature covers needs a union of its neighbours.
    ours = ours.drop(np.unique(ours.sindex.query(theirs, predicate="covers")[1]))
    rows, others = theirs.sindex.query(ours, predicate="intersects")
    around = geopandas.GeoDataFrame(geometry=theirs.values[others]).dissolve(rows).geometry
    return len(ours) - int(shapely.covers(around.values, ours.values[around.index]).sum())


def race_rules(count: int, repeats: int, rules: list[str], like: list[str] | None) -> None:
    from benchmarks.harness import OURS, cached, ours, python, race

    for rule in rules:
        layer, relation, other = RULES[rule]
        names = tuple(sorted((layer, other)))
        name = f"{'_'.join(names)}_{Path(like[0]).stem if like else 'drawn'}_{count}.gpkg"
        path = cached(name, partial(write_cadastre, count=count, like=like, names=names))
        with tempfile.TemporaryDirectory() as folder:
            contract = Path(folder, "cadastre.yaml")
            contract.write_text(json.dumps({"layers": {layer: {"relations": {rule: relation}}}}))
            commands = {
                OURS: ours("check", path, "--contract", contract, "--level", "topology", "--json", "-"),
                "GeoPandas": python("benchmarks.cadastre", path, rule, "alike"),
                "GeoPandas, bare": python("benchmarks.cadastre", path, rule, "bare"),
            }
            timings = race(f"{count:,} parcels, {rule}: {layer} against {other}", commands, repeats)
        report, peer, _ = (json.loads(timing.output) for timing in timings.values())
        print(f"  offenders: {report['results'][0]['count']:,} by us, {peer:,} by the peer")


if __name__ == "__main__":
    print(with_geopandas(*sys.argv[1:]))
