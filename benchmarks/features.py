"""Each feature on real layers: through the command, through Python, and as a task under a real scheduler.

python -m benchmarks.features --polygons FILE LAYER --lines FILE LAYER [--features 100000] [FEATURE ...]

The polygons must be in metres. A rule is timed as a publication with a report, which is what a task does. The
other benchmarks have the peers; this one shows what each interface adds.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyogrio
import shapely

from benchmarks import cadastre, network
from benchmarks.harness import Command, cached, ours, run
from benchmarks.scheduler import time_run
from fixtures.parcels import parcel_table, write_tables
from fixtures.services import running_airflow

_WARN = {"severity": "warning"}
_ON_POLYGONS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "columns": {
        "columns": {"id": {"unique": True}, "uprn": {"pattern": r"^\d+$"}, "area_m2": {"range": [0, None]}}
    },
    "partition": {
        "class": "partition",
        "topology": dict.fromkeys(("gaps", "overlaps", "self_intersections"), _WARN),
    },
    "relation": {"relations": {"addressed": {"contains": "addresses"} | _WARN}},
    "sql": {"sql": {"tiny": "SELECT fid FROM parcels WHERE ST_Area_m2(geom) < 0"}},
    "python": {"python": {"short": "benchmarks.peers.geopandas_keys:short_names"}},
    "gx": {
        "expectations": [
            {"type": "expect_column_mean_to_be_between", "kwargs": {"column": "area_m2", "min_value": 1}}
        ]
    },
}
_IN_PYTHON = """
import importlib, json, sys
module, _, name = sys.argv[1].partition(":")
getattr(importlib.import_module(f"airflow_gpkg_quality{module}"), name)(**json.loads(sys.argv[2]))
"""


class Feature(NamedTuple):
    """One piece of work. An interface that does not offer it is None."""

    name: str
    command: Command | None
    # The function, as ".module:name" within the package, and its arguments.
    function: str | None
    arguments: dict[str, Any]
    operator: str | None = None
    # A folder to copy to the output before each run.
    published: Path | None = None


def write_day(path: Path, like: list[str], count: int, day: int) -> None:
    """Copies of real polygons, with an address in each. From the second day, one in a thousand is gone."""
    numbers, shapes = np.arange(count), cadastre.copies_of(like, count)
    table = parcel_table(numbers, count, newest=datetime(2027, 1, day, tzinfo=UTC)).drop_columns("geom")
    table = table.append_column("district", pa.array(numbers // 400)).append_column("name", table["uprn"])
    kept = (numbers % 1000 != 7) | (day == 1)
    for layer, drawn in {"parcels": shapes, "addresses": shapely.point_on_surface(shapes)}.items():
        columns = table if layer == "parcels" else table.select(["id"])
        rows = columns.append_column("geom", pa.array(shapely.to_wkb(drawn), pa.binary())).filter(kept)
        write_tables(path, iter([rows]), layer=layer, geometry_type=drawn[0].geom_type)


def features(old: str, new: str, roads: str, scratch: Path) -> Iterator[Feature]:
    output = scratch / "output"
    target, report = f"{output}/out.gpkg", f"{output}/report"

    def publication(name: str, path: str, layers: dict[str, Any]) -> Feature:
        (contract := scratch / f"{name}.yaml").write_text(json.dumps({"name": name, "layers": layers}))
        command = ours("publish", path, target, "--contract", contract, "--report", report)
        arguments = {"path": path, "destination": target, "contract": str(contract), "report_dir": report}
        return Feature(name, command, ":publish", arguments, "GpkgPublishOperator")

    for name, layer in _ON_POLYGONS.items():
        yield publication(name, new, {"parcels": {"id_column": "id"} | layer})
    lenient = dict.fromkeys(("self_intersections", "shared_stretches"), _WARN)
    yield publication("network", roads, {"roads": {"class": "network", "topology": lenient}})
    yesterday = publication("drift", old, {"parcels": {"id_column": "id"}})
    run(yesterday.command)
    published = output.rename(scratch / "yesterday")
    yield publication("drift", new, {"parcels": {"id_column": "id"}})._replace(published=published)

    yield Feature("diff", ours("diff", old, new), ".diff.compare:diff", {"old": old, "new": new})
    yield Feature("init", ours("init", new), ".drafting.draft:draft_contract", {"deliveries": [new]})
    yield Feature("describe", ours("describe", new), None, {})
    west, south, east, north = pyogrio.read_info(new, layer="parcels")["total_bounds"]
    steps = {
        "clip": {"box": [west, south, (west + east) / 2, north]},
        "dissolve": {"by": "district"},
        "simplify": {"tolerance_m": 1},
        "repair": {},
    }
    for name, settings in steps.items():
        arguments = {"source": new, "target": target, "layer": "parcels"} | settings
        yield Feature(name, None, f".steps.{name}:{name}", arguments, f"Gpkg{name.title()}Operator")


def main(polygons: list[str], lines: list[str], count: int, wanted: list[str]) -> None:
    old, new = (
        cached(
            f"{polygons[1]}_day_{day}_{count}.gpkg", partial(write_day, like=polygons, count=count, day=day)
        )
        for day in (1, 2)
    )
    roads = network.network(Path(lines[0]), lines[1], count)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as folder:
        scratch, output = Path(folder), Path(folder, "output")
        every = features(str(old), str(new), str(roads), scratch)
        chosen, seconds = [one for one in every if one.name in wanted or not wanted], {}

        def prepare(feature: Feature) -> None:
            shutil.rmtree(output, ignore_errors=True)
            shutil.copytree(feature.published, output) if feature.published else output.mkdir()

        for one in chosen:
            call = [sys.executable, "-c", _IN_PYTHON, one.function, json.dumps(one.arguments)]
            for interface, command in {"command": one.command, "Python": one.function and call}.items():
                if command:
                    prepare(one)
                    seconds[one.name, interface] = run(command).seconds

        tasks = {one.name: [one.operator, one.arguments] for one in chosen if one.operator}
        settings = {"BENCHMARK_TASKS": json.dumps(tasks), "GPKG_QUALITY_WORK_DIR": str(output / "work")}
        with running_airflow(
            scratch / "airflow", Path(__file__).with_name("features_dags.py"), settings
        ) as airflow:
            time_run(airflow, "nothing")  # Warms the API server.
            for one in (Feature("nothing", None, None, {}, "empty"), *chosen):
                if one.operator:
                    prepare(one)
                    ((_, started, ended),) = time_run(airflow, one.name).tasks.values()
                    seconds[one.name, "task"] = ended - started

    interfaces = ("command", "Python", "task")
    print(f"\n{count:,} features, in seconds\n  {'':12}" + "".join(f"{name:>9}" for name in interfaces))
    for name in dict.fromkeys(name for name, _ in seconds):
        cells = (f"{seconds[name, one]:9.2f}" if (name, one) in seconds else " " * 9 for one in interfaces)
        print(f"  {name:12}{''.join(cells)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("wanted", nargs="*", metavar="FEATURE")
    parser.add_argument("--polygons", nargs=2, metavar=("FILE", "LAYER"), required=True)
    parser.add_argument("--lines", nargs=2, metavar=("FILE", "LAYER"), required=True)
    parser.add_argument("--features", type=int, default=100_000)
    arguments = parser.parse_args()
    main(arguments.polygons, arguments.lines, arguments.features, arguments.wanted)
