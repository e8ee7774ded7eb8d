import itertools
from pathlib import Path

import pytest

from airflow_gpkg_quality import publish
from tests.builder import build


class Gate:
    """One destination, and the deliveries that are sent to it."""

    def __init__(self, folder):
        self.folder, self.destination = folder, folder / "out" / "parcels.gpkg"
        self.contract = {"name": "parcels"}
        self._numbers = itertools.count()

    def file(self, shapes, **options):
        return build(self.folder / f"{next(self._numbers)}.gpkg", shapes, **options)

    def send(self, shapes, override=None, how=None, **options):
        """`shapes` is a path, or what `build` takes with `options`. `how` goes to `publish`."""
        path = shapes if isinstance(shapes, Path) else self.file(shapes, **options)
        return publish(path, self.destination, self.contract, override=override, workers=1, **how or {})

    def faults(self, shapes, **options):
        """The drift rules that block or warn, each with its severity."""
        records = self.send(shapes, **options).results
        return {r.rule: r.severity for r in records if r.level == "drift" and (r.blocks or r.warns)}


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path)
