"""What `--report` adds to a check, and how large and how quick to open its page is.

python -m benchmarks.reports [--features N] [--repeats N]
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.harness import ours, race
from benchmarks.shapes import parcels

CONTRACT = Path(__file__).with_name("contract.yaml")
_AFTER_NEXT_PAINT = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def failing_contract(folder: Path) -> Path:
    """A tenth of the parcels, spread over the whole fabric, break a range rule."""
    terms = yaml.safe_load(CONTRACT.read_text())
    terms["layers"]["parcels"]["columns"]["area_m2"]["range"] = {"value": [1, 2], "where": "fid % 10 = 0"}
    path = folder / "failing.yaml"
    path.write_text(yaml.safe_dump(terms))
    return path


def seconds_to_open(page: Path, repeats: int) -> float | None:
    """Return the time until the findings are listed and the map is painted, or None without Chromium."""
    if not (chromium := shutil.which("chromium")):
        return None
    from playwright.sync_api import sync_playwright

    times = []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        for _ in range(repeats):
            tab = browser.new_page()
            started = time.perf_counter()
            tab.goto(page.as_uri())
            tab.wait_for_selector("body[data-ready]")
            tab.evaluate(_AFTER_NEXT_PAINT)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    path = parcels(arguments.features)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for findings, contract in ((0, CONTRACT), (arguments.features // 10, failing_contract(folder))):
            check = ours("check", path, "--contract", contract)
            commands = {"check": check, "check --report": [*check, "--report", folder]}
            race(f"{arguments.features:,} features, {findings:,} findings", commands, arguments.repeats)
            page = folder / "report.html"
            opening = seconds_to_open(page, arguments.repeats)
            opens = "" if opening is None else f", and opens in {opening:.2f} s"
            print(f"  report.html is {page.stat().st_size / 1e6:.2f} MB{opens}")


if __name__ == "__main__":
    main()
