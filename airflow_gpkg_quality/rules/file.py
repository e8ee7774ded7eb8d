"""Rules about the file as a whole."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Self

from airflow_gpkg_quality.contract.model import named
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.geopackage.identifiers import fold, quote
from airflow_gpkg_quality.geopackage.whole_file import proven_intact
from airflow_gpkg_quality.rules.base import Phase, Rule, Sample, Scan, Tally, Target


class FileRule(Rule):
    about_file = True
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED


class Readable(FileRule):
    """The file is a whole SQLite database with a GeoPackage catalogue."""

    id = "file.readable"
    prerequisite = True
    expectation = "The file is a GeoPackage that can be opened"

    def evaluate(self, scan: Scan) -> Tally:
        damage = self.target.package.damage
        return Tally(1, [Finding(damage)] if damage else [], message=damage or "it opens as a GeoPackage")


class Integrity(FileRule):
    """SQLite's own integrity check finds no damage to pages, indexes or constraints."""

    id = "file.integrity"
    about_storage = True
    phase = Phase.BESIDE_SCAN
    expectation = "SQLite finds no damage in the file"

    def __init__(self, target: Target, options: None = None) -> None:
        super().__init__(target)
        self.partial = target.scope == "sampled"
        self.shown_by_sample = Sample.ONLY_REFUTES if self.partial else Sample.IGNORED

    def evaluate(self, scan: Scan) -> Tally:
        method, checks = "integrity_check", ["integrity_check(100)"]
        if self.partial:
            method = "quick_check of the catalogue tables only"
            tables = sorted(name for name in self.target.package.catalogue.tables if name.startswith("gpkg_"))
            checks = [f"quick_check({quote(table)})" for table in tables]
        problems: list[str] | None = None
        if not self.partial and proven_intact(self.target.package.snapshot):
            problems = []
        while problems is None:
            try:
                problems = [problem for check in checks for problem in _problems(scan.connection, check)]
            except sqlite3.OperationalError as error:
                # An index may use a collation or a function that only the writing application has.
                cause, _, name = str(error).partition(": ")
                if cause == "no such collation sequence":
                    scan.connection.create_collation(name, lambda first, second: 0)
                elif "function" not in cause or checks != ["integrity_check(100)"]:
                    raise
                if not self.partial:  # The quick check does not compare an index with its table.
                    method, checks = f"quick_check ({error})", ["quick_check(100)"]
        if not problems:
            return Tally(1, message=f"{method} found no damage", details={"method": method})
        message = f"the file is damaged: {'; '.join(problems[:3])}"
        return Tally(
            1, [Finding(message)], message=message, details={"method": method, "problems": [*problems[:20]]}
        )


def _problems(connection: sqlite3.Connection, check: str) -> list[str]:
    lines: list[str] = []
    try:
        for (text,) in connection.execute(f"PRAGMA {check}"):
            # Newer SQLite also checks R-trees, whose faults belong to geometry.spatial_index.
            if text != "ok" and not text.startswith("In RTree"):
                lines += (line for line in text.splitlines() if not line.startswith("***"))
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError as error:
        lines.append(str(error))
    return lines


class Sidecar(FileRule):
    """No `-wal` or `-journal` beside the file holds changes that a plain copy would lose."""

    id = contract_key = "file.sidecar"
    default_severity = Severity.WARNING
    expectation = "The file is complete without a -wal or -journal beside it"

    def evaluate(self, scan: Scan) -> Tally:
        snapshot = self.target.package.snapshot
        name = snapshot.member or self.target.source.name
        findings = [
            Finding(
                f"{name}{suffix} ({size:,} bytes) lies beside the file, "
                "so its writer did not close it; the committed state of the two together was judged"
            )
            for suffix, size in snapshot.sidecars.items()
        ]
        return Tally(1, findings, details={"wal_mode": snapshot.wal_mode})


class Layers(FileRule):
    """Each layer that the file lists or the contract names can be read, and no forbidden one is there."""

    id = "file.layers"
    prerequisite = True
    expectation = "The file has the expected layers, and each can be read"
    unit, offence = "layers", "are missing, unreadable or not allowed"

    def evaluate(self, scan: Scan) -> Tally:
        catalogue, contract = self.target.package.catalogue, self.target.contract
        faults = list(self._faults())
        unlisted = []
        if contract.other_layers and not contract.other_layers.value:
            self.options = contract.other_layers.model_copy(update={"severity": None})
            severity = contract.other_layers.severity
            unlisted = [
                Finding(f"layer {layer.name!r} is not in the contract", id=layer.name, severity=severity)
                for layer in catalogue.layers
                if not layer.is_housekeeping and named(contract.layers, layer.name) is None
            ]
        names = {name.casefold() for name in (*contract.layers, *(layer.name for layer in catalogue.layers))}
        return Tally(len(names), faults + unlisted, absolute=bool(faults))

    def _faults(self) -> Iterator[Finding]:
        catalogue, contract = self.target.package.catalogue, self.target.contract
        for name in contract.layers:
            if catalogue.layer(name) is None and contract.layer(name).required:
                advice = suggest(name, (layer.name for layer in catalogue.layers))
                if fold(name) in catalogue.tables:
                    advice = "its table exists, but gpkg_contents does not list it"
                yield Finding(f"layer {name!r} is missing; {advice}", id=name)
        for layer in catalogue.layers:
            expects_geometry = layer.data_type == "features" or contract.layer(layer.name).expects_geometry
            if layer.fault:
                # A reader with SpatiaLite may open such a view, whose rows come from checked tables.
                excused = (
                    layer.is_view
                    and "no such function" in layer.fault
                    and not named(contract.layers, layer.name)
                )
                severity = Severity.WARNING if excused else None
                yield Finding(f"layer {layer.name!r} {layer.fault}", id=layer.name, severity=severity)
            elif expects_geometry and layer.geometry is None:
                yield Finding(
                    f"layer {layer.name!r} has no geometry column in gpkg_geometry_columns", id=layer.name
                )


class Views(FileRule):
    """With `views: false`, the file has no view, be it a layer or not."""

    id = "file.views"
    phase = Phase.BESIDE_SCAN
    expectation = "The file has no views"

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        views = target.contract.views
        return [cls(target, views)] if views and not views.value else []

    def evaluate(self, scan: Scan) -> Tally:
        views = scan.connection.execute("SELECT name FROM sqlite_master WHERE type = 'view' ORDER BY name")
        findings = [
            Finding(f"{name!r} is a view, and the contract allows none", id=name) for (name,) in views
        ]
        return Tally(len(self.target.package.catalogue.tables), findings)


RULES = (Readable, Integrity, Sidecar, Layers, Views)
