"""The full check against its peers.

python -m benchmarks.race [--real FILE[:LAYER] ...] [--megabytes 350]
python -m benchmarks.race [parcels] [sample] [shapes] [small] [commands] [growth]
"""

import argparse
import json
import shutil
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import yaml

from benchmarks import real_layers, shapes
from benchmarks.harness import DATA, OURS, ROOT, Command, cached, ours, python, race

CONTRACT = ROOT / "benchmarks" / "contract.yaml"
PEERS = {
    "GeoPandas + GX": "benchmarks.peers.geopandas_gx",
    "pandera on GeoPandas": "benchmarks.peers.pandera_geopandas",
    "SedonaDB": "benchmarks.peers.sedonadb_query",
    "DuckDB": "benchmarks.peers.duckdb_query",
}
FASTEST = ["SedonaDB", "DuckDB"]
BASELINE = "GeoPandas + GX"


def check(path: Path, *options: str, contract: Path = CONTRACT) -> Command:
    return ours("check", path, "--contract", contract, "--json", "-", *options)


def against(title: str, path: Path, peers: list[str], repeats: int, contract: Path = CONTRACT) -> None:
    commands = {OURS: check(path, contract=contract)} | {name: python(PEERS[name], path) for name in peers}
    timings = race(f"{title} ({path.stat().st_size / 1e6:,.0f} MB)", commands, repeats)
    found: Counter[str] = Counter()
    for record in json.loads(timings[OURS].output)["results"]:
        assert record["status"] != "errored", record
        found[record["rule"]] += record["count"] or 0
    for name in peers:
        counts = json.loads(timings[name].output)
        if name in FASTEST:
            # They count the surplus rows of each group of equal ones, and we count all of its rows.
            # DuckDB compares hashes, which is its quickest way, and a few of those collide.
            for rule in ("column.unique", "geometry.unique"):
                surplus = counts.pop(rule)
                assert surplus - 9 <= found[rule] <= 2 * surplus, (
                    f"{name}: {surplus} for {rule}, and we {found}"
                )
        assert counts == {rule: found[rule] for rule in counts}, f"{name} counted {counts}, and we {found}"


def contract_for_layers() -> Path:
    contract = yaml.safe_load(CONTRACT.read_text())
    contract["layers"] |= {f"parcels_{index}": contract["layers"]["parcels"] for index in range(1, 300)}
    (DATA / "layers.yaml").write_text(yaml.safe_dump(contract))
    return DATA / "layers.yaml"


def commands_on(path: Path, repeats: int) -> None:
    out = DATA / "published"
    call = f"import airflow_gpkg_quality as q; assert q.check({str(path)!r}, {str(CONTRACT)!r}).passed"
    copy = f"mkdir {out} && sha256sum {path} && cp {path} {out} && sync {out / path.name}"
    commands = {
        f"{OURS} check": check(path),
        "check() in Python": [sys.executable, "-c", call],
        f"{OURS} publish": ours("publish", path, out / path.name, "--contract", CONTRACT),
        "only hash, copy and sync": ["sh", "-c", copy],
        f"{OURS} describe": ours("describe", path),
        f"{OURS} init": ours("init", path),
        "GeoPandas, read and describe": python("benchmarks.peers.geopandas_describe", path),
    }
    race(f"Commands on {path.name}", commands, repeats, partial(shutil.rmtree, out, ignore_errors=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "races", nargs="*", default=["real"], help=f"or one shape: {', '.join(shapes.SHAPES)}"
    )
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--real", nargs="*", default=[], metavar="FILE[:LAYER]", help="by default, Natural Earth's countries"
    )
    parser.add_argument("--megabytes", type=int, default=350, help="the size to repeat each real layer to")
    arguments = parser.parse_args()
    count, repeats, races = arguments.features, arguments.repeats, arguments.races
    if "real" in races or arguments.real:
        for title, path in real_layers.files(arguments.real, arguments.megabytes):
            against(title, path, FASTEST, repeats)
    if "parcels" in races:
        against(f"{count:,} parcels", shapes.parcels(count), list(PEERS), repeats)
    if "small" in races:
        against("1,600 parcels", shapes.parcels(1600), list(PEERS), repeats)
    if "sample" in races:
        path = shapes.parcels(count)
        commands = {
            f"{OURS} --sample 10000": check(path, "--sample", "10000"),
            BASELINE: python(PEERS[BASELINE], path),
        }
        race(f"A sample of {count:,} parcels, against the peer's full check", commands, repeats)
    for name, build in shapes.SHAPES.items():
        if "shapes" in races or name in races:
            path = cached(f"{name}_{count}.gpkg", partial(build, count=count))
            against(name, path, [BASELINE], repeats, contract_for_layers() if name == "layers" else CONTRACT)
    if "commands" in races:
        for size in (1600, count):
            commands_on(shapes.parcels(size), repeats)
    if "growth" in races:
        race(
            "Growth",
            {f"{size:,} parcels": check(shapes.parcels(size)) for size in (count, 10 * count)},
            repeats,
        )


if __name__ == "__main__":
    main()
