"""Time commands as whole processes, in turn, and print each one's ratio to ours."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("BENCHMARK_DATA", ROOT / "benchmarks" / "data"))
OURS = "gpkg-quality"
# Switches off the geometry rules that run by default, for a race against a peer that runs none of them.
GEOMETRY_OFF = dict.fromkeys(
    ("readable", "present", "valid", "type", "header", "parts", "declared_extent", "unique", "spatial_index"),
    False,
)
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    output: str


def ours(*arguments: str | Path) -> Command:
    return [Path(sys.executable).with_name(OURS), *arguments]


def python(module: str, *arguments: str | Path) -> Command:
    return [sys.executable, "-m", module, *arguments]


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """An input file, built on first use."""
    path = DATA / name
    if not path.exists():
        print(f"building {name}", file=sys.stderr)
        DATA.mkdir(parents=True, exist_ok=True)
        partial = path.with_stem(f"{path.stem}.partial")
        partial.unlink(missing_ok=True)
        build(partial)
        partial.rename(path)
    return path


def run(command: Command, *, watch_memory: bool = False) -> Timing:
    """Memory is the peak of the whole process tree's proportional set size, so shared pages count once."""
    # A pinned OpenBLAS kernel would handicap a peer, and so would compiling its modules on each start.
    unfair = ("OPENBLAS_", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unfair)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        before, started, peak = os.times(), time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=output, stderr=errors, cwd=ROOT, env=environment)
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(one.memory_full_info().pss for one in (top, *top.children(True))))
            time.sleep(0.01)
        code = process.wait()
        seconds, after = time.perf_counter() - started, os.times()
        output.seek(0)
        errors.seek(0)
        complaint = errors.read()
        if code not in (0, 1) or "Traceback" in complaint:
            raise RuntimeError(f"{' '.join(map(str, command))} exited with {code}:\n{complaint[-2000:]}")
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        return Timing(seconds, cpu, peak / 1e6, output.read())


def race(
    title: str, commands: dict[str, Command], repeats: int = 3, prepare: Callable[[], object] = lambda: None
) -> dict[str, Timing]:
    """The first command is ours. Times are medians; memory comes from a first, untimed round.

    That round also warms the page cache, and keeps the cost of watching memory out of the times.
    `prepare` runs before each command, for those that must start from the same state.
    """
    rounds: dict[str, list[Timing]] = {name: [] for name in commands}
    for number in range(repeats + 1):
        for name, command in commands.items():
            prepare()
            rounds[name].append(run(command, watch_memory=number == 0))
    timings = {
        name: Timing(
            statistics.median(timing.seconds for timing in timed),
            statistics.median(timing.cpu_seconds for timing in timed),
            watched.peak_mb,
            watched.output,
        )
        for name, (watched, *timed) in rounds.items()
    }
    first = next(iter(timings.values()))
    print(f"\n{title}\n  {'':34}{'seconds':>9}{'CPU s':>9}{'peak MB':>9}{'ratio':>8}")
    for name, timing in timings.items():
        figures = f"{timing.seconds:9.2f}{timing.cpu_seconds:9.2f}{timing.peak_mb:9,.0f}"
        print(f"  {name:34}{figures}{timing.seconds / first.seconds:7.2f}x", flush=True)
    return timings
