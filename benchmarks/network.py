"""A whole check of a road network, against the same checks with GeoPandas, an STRtree and SciPy.

python -m benchmarks.network [--source roads.gpkg --layer roads] [--features 1000000] [--growth] [--costly]

The lines of `--source` are laid side by side until there are enough. Without it, streets are generated.
"""

import argparse
import math
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import shapely

from benchmarks.harness import OURS, Command, cached, ours, python, race
from benchmarks.topology import found

CONTRACT = Path(__file__).with_name("network.yaml")
PEER = "GeoPandas + STRtree + SciPy"
_MIDDLE, _CRS = np.array([500_000, 4_000_000]), "EPSG:32633"


def streets(side: int = 36) -> np.ndarray:
    """A town of winding streets, of which a few stop short of their junction or are missing."""
    random = np.random.default_rng(0)
    nodes = np.stack(np.mgrid[:side, :side], axis=-1) * 100 + random.uniform(-20, 20, (side, side, 2))
    starts = np.concatenate([nodes[:-1].reshape(-1, 2), nodes[:, :-1].reshape(-1, 2)])
    ends = np.concatenate([nodes[1:].reshape(-1, 2), nodes[:, 1:].reshape(-1, 2)])
    xy = np.linspace(starts, ends, 10, axis=1)
    xy[:, 1:-1] += random.normal(0, 1, xy[:, 1:-1].shape)
    xy[::97, -1] -= 0.3
    return shapely.linestrings(xy[random.random(len(xy)) < 0.8])


def real_lines(source: Path, layer: str | None) -> np.ndarray:
    frame = geopandas.read_file(source, layer=layer, columns=[])
    return frame.to_crs(frame.estimate_utm_crs()).explode().geometry.to_numpy()


def side_by_side(lines: np.ndarray, count: int) -> np.ndarray:
    """`count` lines from copies of `lines`, with one line more for each copy that ties it to the last."""
    xy, index = shapely.get_coordinates(lines, return_index=True)
    size, copies = np.ptp(xy, axis=0) + 100, math.ceil(count / len(lines))
    across = math.ceil(math.sqrt(copies * size[1] / size[0]))
    rows, columns = np.divmod(np.arange(copies), across)
    places = np.column_stack([np.where(rows % 2, across - 1 - columns, columns), rows]) * size
    shifts = places - places.mean(axis=0) - xy.mean(axis=0) + _MIDDLE
    anchors = xy[index == shapely.length(lines).argmax()][0] + shifts
    ties = shapely.linestrings(np.stack([anchors[:-1], anchors[1:]], axis=1))
    return np.concatenate([ties, *(shapely.linestrings(xy + shift, indices=index) for shift in shifts)])[
        :count
    ]


def write(lines: np.ndarray, path: Path) -> None:
    frame = geopandas.GeoDataFrame({"id": np.arange(len(lines))}, geometry=lines, crs=_CRS)
    frame.to_file(path, layer="roads", use_arrow=True)


def network(source: Path | None, layer: str | None, count: int) -> Path:
    """A file of `count` lines: copies of a real layer, or else of made-up streets."""

    def build(path: Path) -> None:
        write(side_by_side(real_lines(source, layer) if source else streets(), count), path)

    return cached(f"network_{layer or (source and source.stem) or 'streets'}_{count}.gpkg", build)


def costly_shapes() -> dict[str, np.ndarray]:
    around = np.random.default_rng(0).uniform(0, 9000, (8000, 2))
    depot = shapely.linestrings(np.stack([0 * around, around], axis=1) + _MIDDLE)
    return {"depot": depot, "tangle": shapely.linestrings([around / 500 + _MIDDLE])}


def check(path: Path) -> Command:
    return ours("check", path, "--contract", CONTRACT, "--json", "-")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the network rules.")
    parser.add_argument("--source", type=Path, help="a file of real lines to copy")
    parser.add_argument("--layer")
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--growth", action="store_true", help="also time a tenth of the lines")
    parser.add_argument("--costly", action="store_true", help="also time a depot's lines and a tangled line")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    source, features = arguments.source, arguments.features

    path = network(source, arguments.layer, features)
    commands = {OURS: check(path), PEER: python("benchmarks.peers.geopandas_network", path)}
    timings = race(f"{features:,} lines", commands, arguments.repeats)
    print(f"  we found {found(timings[OURS].output)}\n  the peer found {timings[PEER].output.strip()}")
    if arguments.growth:
        sizes = {
            f"{count:,} lines": check(network(source, arguments.layer, count))
            for count in (features // 10, features)
        }
        race("Growth", sizes, arguments.repeats)
    if arguments.costly:
        shapes = costly_shapes().items()
        cases = {name: check(cached(f"network_{name}.gpkg", partial(write, lines))) for name, lines in shapes}
        for timing in race(
            "8,000 lines from a depot; a tangle of 8,000 vertices", cases, arguments.repeats
        ).values():
            print(f"  we found {found(timing.output)}")


if __name__ == "__main__":
    main()
