"""Open a GeoPackage for reading: its snapshot, its catalogue and a connection for each process."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import InputError, UnreadableError, UsageError, suggest
from airflow_gpkg_quality.geopackage.archive import Member
from airflow_gpkg_quality.geopackage.catalogue import Catalogue, Layer
from airflow_gpkg_quality.geopackage.catalogue_reading import read_catalogue
from airflow_gpkg_quality.geopackage.connection import Connection, SqlFunction, cap_sqlite_memory, connect
from airflow_gpkg_quality.geopackage.snapshot import Snapshot, take_snapshot
from airflow_gpkg_quality.geopackage.spans import inspect_view
from airflow_gpkg_quality.storage import Location, locate
from airflow_gpkg_quality.workers import Job, is_worker, run_isolated, run_jobs


@dataclass
class Package:
    snapshot: Snapshot
    catalogue: Catalogue = field(default_factory=Catalogue)
    # Why it is no GeoPackage that can be read. The catalogue is then empty.
    damage: str | None = None
    # What messages call the file.
    label: str = "the delivery"
    # The files to publish with it, by their paths from its folder. Attachment rules add those they found.
    attachments: dict[str, Callable[[], Member]] = field(default_factory=dict)
    _connections: dict[int, Connection] = field(default_factory=dict)
    _functions: list[SqlFunction] = field(default_factory=list)

    @property
    def connection(self) -> sqlite3.Connection:
        """This process's connection to the file, since a connection must not cross a fork."""
        process = os.getpid()
        if process not in self._connections:
            if is_worker():
                cap_sqlite_memory()
            self._connections[process] = connect(self.snapshot.path)
            self._connections[process].add_functions(self._functions)
        return self._connections[process]

    def add_functions(self, functions: Iterable[SqlFunction]) -> None:
        """Give SQL more functions, in this process and in those that it forks from now on."""
        known = {function[:2] for function in self._functions}
        new = [function for function in functions if function[:2] not in known]
        self._functions += new
        if connection := self._connections.get(os.getpid()):
            connection.add_functions(new)

    def choose_layer(
        self, name: str | None, among: Sequence[Layer] | None = None, argument: str = "layer="
    ) -> Layer:
        """The named layer, or else the only one `among` the candidates, if its rows can be read.

        The candidates are by default the listed layers of data. `argument` is how a user gives the name.
        """
        layers = self.catalogue.layers
        if among is None:
            among = [one for one in layers if one.is_listed and not (one.is_housekeeping or one.is_tiles)]
        if name is None and not among:
            raise InputError(f"{self.label} has no layer to read")
        if name is None and len(among) > 1:
            names = ", ".join(one.name for one in among)
            raise UsageError(f"{self.label} has several layers ({names}); choose one with {argument}")
        layer = among[0] if name is None else self.catalogue.layer(name)
        if layer is None:
            advice = suggest(str(name), (one.name for one in layers))
            raise UsageError(f"{self.label} has no layer {name!r}; {advice}")
        if layer.fault:
            raise InputError(f"{self.label}: {layer.name} {layer.fault}")
        return layer

    def close(self) -> None:
        """Close this process's connection. Asking for `connection` opens another."""
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()


def load_package(snapshot: Snapshot, workers: int = 1) -> Package:
    """Read a snapshot's catalogue. A bad file sets `Package.damage` or `Layer.fault`, and never raises."""
    package = Package(snapshot, damage=snapshot.damage)
    if package.damage:
        return package
    seconds = limits.view_seconds(snapshot.bytes)
    try:
        catalogue = run_isolated(lambda: read_catalogue(package.connection), seconds)
    except Exception as error:
        package.damage = (
            str(error) if isinstance(error, UnreadableError) else f"its catalogue cannot be read: {error}"
        )
        return package

    def inspect(view: Layer) -> Layer:
        return inspect_view(package.connection, view, snapshot.bytes)

    views = [layer for layer in catalogue.layers if layer.is_view and not layer.fault]
    results = run_jobs([Job(partial(inspect, view), seconds) for view in views], workers)
    inspected = {
        view.name: result
        if isinstance(result, Layer)
        else replace(view, fault=f"is a view that cannot be read: {result}")
        for view, result in zip(views, results, strict=True)
    }
    layers = [inspected.get(one.name, one) for one in catalogue.layers]
    package.catalogue = replace(
        catalogue,
        layers=tuple(one for one in layers if one.is_listed or not one.fault),
        unreadable={one.name: one.fault for one in layers if one.fault and not one.is_listed},
    )
    return package


@contextmanager
def open_package(location: Location) -> Iterator[Package]:
    """Open a local or remote file to read it, not to judge it. Raises `InputError` if it is no GeoPackage."""
    address = locate(location)
    with (
        address.local_file() as path,
        take_snapshot(path, self_contained=False) as snapshot,
        closing(load_package(snapshot)) as package,
    ):
        if package.damage:
            raise InputError(f"{address} cannot be read: {package.damage}")
        package.label = str(address)
        yield package
