"""A spreadsheet of rules around a delivery, in a test's folder."""

import csv
import json
import shutil
from datetime import UTC, datetime

import duckdb

from airflow_gpkg_quality import check
from fixtures.conservation_areas import CONTRACT, deliver

# A Wednesday.
NOW = datetime(2026, 6, 3, 12, tzinfo=UTC)


class Sheet:
    """Starts as a copy of the example."""

    def __init__(self, folder, **options):
        self.folder, self.path = folder, deliver(folder, **options)
        for name in (CONTRACT.name, "expect.csv", "organisation.csv", "operations.py"):
            shutil.copy(CONTRACT.parent / name, folder)
        self.contract, self.csv = folder / CONTRACT.name, folder / "expect.csv"

    def write(self, *rows):
        """Each row gives what differs from a check for duplicates."""
        usual = {
            "datasets": "conservation-area",
            "operation": "duplicate_geometry_check",
            "parameters": {"spatial_field": "geometry"},
            "name": "A rule",
            "severity": "error",
        }
        with self.csv.open("w", newline="") as file:
            writer = csv.DictWriter(file, list({name: 0 for row in (usual, *rows) for name in row}))
            writer.writeheader()
            for row in rows:
                cells = (usual | row).items()
                writer.writerow({name: json.dumps(c) if isinstance(c, dict) else c for name, c in cells})
        return self

    def check(self, **options):
        return check(self.path, self.contract, variables={"data": str(self.folder)}, now=NOW, **options)

    def records(self, **options):
        return [one for one in self.check(**options).results if one.rule.startswith("expect.") and one.layer]

    def log(self):
        path = self.folder / "log/expectation/dataset=conservation-area/conservation-area.parquet"
        with duckdb.connect() as connection:
            rows = connection.execute("SELECT * FROM read_parquet(?)", [str(path)])
            names = [column[0] for column in rows.description]
            return [dict(zip(names, row, strict=True)) for row in rows.fetchall()]
