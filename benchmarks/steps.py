"""Each step against reading, processing and writing with GeoPandas.

python -m benchmarks.steps [ROWS]
"""

import argparse
import math
import tempfile
from importlib import import_module
from pathlib import Path

STEPS = ("clip", "dissolve", "simplify", "simplify-feature", "repair")
TOLERANCE_M = 3


def write_input(path: Path, count: int) -> None:
    """Parcels in districts of 20 by 20. In a file named "damaged", one in a hundred crosses itself."""
    import numpy as np
    import pyarrow as pa
    import shapely

    from fixtures.parcels import parcel_shapes, parcel_table, write_tables

    def table(start: int) -> pa.Table:
        numbers, width = np.arange(start, min(start + 50_000, count)), math.ceil(math.sqrt(count))
        parcels = parcel_table(numbers, count)
        if "damaged" in path.name:
            rings = shapely.get_coordinates(parcel_shapes(numbers, count)).reshape(len(numbers), -1, 2)
            rings[::100, [3, 13]] = rings[::100, [13, 3]]
            bodies = shapely.to_wkb(shapely.multipolygons(shapely.polygons(rings)[:, None]))
            parcels = parcels.drop_columns("geom").append_column("geom", pa.array(bodies, pa.binary()))
        return parcels.append_column(
            "district", pa.array(numbers // width // 20 * 1000 + numbers % width // 20)
        )

    write_tables(path, map(table, range(0, count, 50_000)))


def with_ours(step: str, source: str, target: str, box: list[float]) -> None:
    name, _, method = step.partition("-")
    settings: dict[str, dict[str, object]] = {
        "clip": {"box": box},
        "dissolve": {"by": "district", "aggregations": {"area_m2": "sum"}},
        "simplify": {"tolerance_m": TOLERANCE_M, "method": method or "shared"},
    }
    getattr(import_module(f"airflow_gpkg_quality.steps.{name}"), name)(
        source, target, **settings.get(name, {})
    )


def with_geopandas(step: str, source: str, target: str, box: list[float], arrow: bool) -> None:
    import geopandas

    frame = geopandas.read_file(source, use_arrow=arrow)
    if step == "clip":
        frame = frame.clip(box, keep_geom_type=True)
    elif step == "dissolve":
        columns = {"id": "first", "uprn": "first", "updated_at": "first", "area_m2": "sum"}
        frame = frame.dissolve("district", aggfunc=columns, dropna=False)
    elif step == "repair":
        invalid = ~frame.is_valid
        frame.loc[invalid, "geometry"] = frame[invalid].make_valid(method="structure", keep_collapsed=False)
    elif step == "simplify":
        frame.geometry = frame.simplify_coverage(TOLERANCE_M)
    else:
        frame.geometry = frame.simplify(TOLERANCE_M)
    frame.to_file(target, use_arrow=arrow)


def main(count: int, steps: list[str], repeats: int) -> None:
    from benchmarks.harness import OURS, cached, python, race
    from fixtures.parcels import SIDE_M, SOUTH, WEST

    side = math.sqrt(count) * SIDE_M
    box = [str(corner + share * side) for share in (0.15, 0.85) for corner in (WEST, SOUTH)]
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "out.gpkg")
        for step in steps:
            name = f"districts_{'damaged_' * (step == 'repair')}{count}.gpkg"
            source = cached(name, lambda path: write_input(path, count))
            commands = {
                tool: python("benchmarks.steps", "--run", tool, step, source, target, *box)
                for tool in (OURS, "GeoPandas", "GeoPandas with Arrow")
            }
            race(f"{step}, {count:,} parcels", commands, repeats, lambda: target.unlink(missing_ok=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the processing steps against GeoPandas.")
    parser.add_argument("rows", type=int, nargs="?", default=250_000)
    parser.add_argument("--step", choices=STEPS, action="append")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--run", nargs=8, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        tool, step, source, target, *corners = arguments.run
        if tool.startswith("GeoPandas"):
            with_geopandas(step, source, target, list(map(float, corners)), arrow="Arrow" in tool)
        else:
            with_ours(step, source, target, list(map(float, corners)))
    else:
        main(arguments.rows, arguments.step or list(STEPS), arguments.repeats)
