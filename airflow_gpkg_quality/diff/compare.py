"""Compare two GeoPackages, layer by layer and feature by feature."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_gpkg_quality.diff.layers import LayerComparison
from airflow_gpkg_quality.diff.matching import Side, can_attach, connect_to
from airflow_gpkg_quality.diff.model import Diff, LayerDiff
from airflow_gpkg_quality.errors import InputError, UsageError, suggest
from airflow_gpkg_quality.geopackage.batches import ROW_NUMBER
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.package import Package, open_package
from airflow_gpkg_quality.geopackage.snapshot import require_unchanged
from airflow_gpkg_quality.storage import Location, locate

if TYPE_CHECKING:
    from airflow_gpkg_quality.contract.loading import ContractSource

# How many features of each kind of change a layer lists by default.
LISTED = 20


@dataclass(frozen=True)
class Comparison:
    """A `Diff` whose features are still on disk, to be read while its files are open."""

    db: sqlite3.Connection
    summary: Diff
    layers: dict[str, LayerComparison]

    def with_features(self, limit: int | None) -> Diff:
        """The diff, listing up to `limit` features of each kind of change in each layer. None lists all."""

        def listing(layer: LayerDiff) -> LayerDiff:
            found = self.layers[layer.name].features(limit) if layer.name in self.layers else []
            return layer.model_copy(update={"features": found})

        return self.summary.model_copy(update={"layers": list(map(listing, self.summary.layers))})


def diff(
    old: Location,
    new: Location,
    *,
    id_column: str | None = None,
    contract: ContractSource | None = None,
    layers: Sequence[str] = (),
    limit: int | None = LISTED,
) -> Diff:
    """What changed from `old` to `new`, in `layers` or else in all.

    Features are matched by `id_column`, or else by the contract's, or else by fid. The counts are always
    whole; `limit` is how many added, removed and changed features each layer lists, and None lists all.
    """
    with comparing(old, new, id_column=id_column, contract=contract, layers=layers) as comparison:
        return comparison.with_features(limit)


@contextmanager
def comparing(
    old: Location,
    new: Location,
    *,
    id_column: str | None = None,
    contract: ContractSource | None = None,
    layers: Sequence[str] = (),
) -> Iterator[Comparison]:
    """Compare two files as `diff` does, and keep them open so that every change can be read out."""
    rules = None
    if contract is not None:
        # Building the contract's models is a good part of a small diff's time.
        from airflow_gpkg_quality.contract.loading import load_contract

        rules = load_contract(contract)
    addresses = locate(old), locate(new)
    with ExitStack() as stack:
        packages = [stack.enter_context(open_package(address)) for address in addresses]
        pairs = _paired_layers(packages, [layers] if isinstance(layers, str) else layers, id_column)
        try:
            db = stack.enter_context(closing(connect_to({"old": packages[0], "new": packages[1]})))
            summaries, compared = [], {}
            for number, (name, pair) in enumerate(pairs.items()):
                if faults := [
                    f"in the {version} file it {layer.fault}"
                    for version, layer in zip(("old", "new"), pair, strict=True)
                    if layer and layer.fault
                ]:
                    summaries.append(LayerDiff(name=name, status="unreadable", notes=faults))
                    continue
                before, after = (
                    _side(db, package, layer, version, number) if layer else None
                    for package, layer, version in zip(packages, pair, ("old", "new"), strict=True)
                )
                wanted: Sequence[str] = [id_column] if id_column else []
                if rules and not (id_column and any(layer and layer.column(id_column) for layer in pair)):
                    wanted = rules.layer(name).id_columns or wanted
                compared[name] = LayerComparison(db, before, after, wanted)
                summaries.append(compared[name].summary())
            identical = all(layer.status == "unchanged" for layer in summaries)
            for package in packages:
                require_unchanged(package.snapshot.input, package.snapshot.signature)
            summary = Diff(
                old=str(addresses[0]), new=str(addresses[1]), identical=identical, layers=summaries
            )
            yield Comparison(db, summary, compared)
        except (sqlite3.Error, ChildProcessError) as error:
            raise InputError(f"cannot compare {addresses[0]} with {addresses[1]}: {error}") from error


def _paired_layers(
    packages: list[Package], wanted: Sequence[str], id_column: str | None
) -> dict[str, tuple[Layer | None, Layer | None]]:
    old, new = (package.catalogue for package in packages)
    pairs: dict[str, tuple[Layer | None, Layer | None]] = {
        one.name: (old.layer(one.name), one) for one in new.layers
    }
    pairs |= {one.name: (one, None) for one in old.layers if not new.layer(one.name)}
    for name in wanted:
        if not (old.layer(name) or new.layer(name)):
            raise UsageError(f"neither file has a layer {name!r}; {suggest(name, pairs)}")
    chosen = {name.casefold() for name in wanted or pairs}
    pairs = {name: pair for name, pair in sorted(pairs.items()) if name.casefold() in chosen}
    found = [layer for pair in pairs.values() for layer in pair if layer]
    if id_column and found and not any(layer.column(id_column) for layer in found):
        names = {column.name: None for layer in found for column in layer.columns}
        raise UsageError(f"no layer has a column {id_column!r}; {suggest(id_column, names)}")
    return pairs


def _side(db: sqlite3.Connection, package: Package, layer: Layer, version: str, number: int) -> Side:
    """Make a layer reachable from `db`: in its attached file if possible, or else as a copy."""
    alias = version[0]
    if layer.fid_sql and not layer.is_view and can_attach(package):
        fid = f"{alias}.{layer.fid_sql}"
        return Side(package, layer, version, f"{version}_file.{quote(layer.name)}", fid, fid)
    # Rows without a key cannot be found again, and a view must run where it can do no harm. So copy them.
    names = [quote(column.name) for column in layer.columns]
    names += [quote(layer.geometry.name)] if layer.geometry else []
    table = f"{version}_copy_{number}"
    db.execute(f"CREATE TABLE {table} ({ROW_NUMBER} INTEGER PRIMARY KEY, {', '.join(names)})")
    # A table's fid may be its rowid, which is among no columns.
    number_sql = layer.fid_sql if layer.fid_sql and not layer.is_view else None
    db.execute("BEGIN")
    db.executemany(
        f"INSERT INTO {table} VALUES (?{', ?' * len(names)})",
        package.connection.execute(
            f"SELECT {number_sql or 'NULL'}, {', '.join(names)} FROM {quote(layer.name)}"
        ),
    )
    db.execute("COMMIT")
    fid = ROW_NUMBER if number_sql else layer.fid_sql or ROW_NUMBER
    return Side(package, layer, version, table, f"{alias}.{ROW_NUMBER}", f"{alias}.{fid}", is_copy=True)
