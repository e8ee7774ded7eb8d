"""Rows that a file links to rows which it does not have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.findings import Finding, show
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.geopackage.links import Link, may_have_links, read_links
from airflow_gpkg_quality.geopackage.spans import count_rows
from airflow_gpkg_quality.rules.base import (
    CannotJudge,
    NotApplicable,
    Phase,
    Rule,
    Sample,
    Scan,
    Tally,
    Target,
)
from airflow_gpkg_quality.workers import run_isolated


class Orphans(Rule):
    """Each foreign key, and each link of the Related Tables extension, leads to a row that exists."""

    id = "reference.declared"
    # Planned for the file, since the table that holds the links need not be a layer.
    about_file = True
    phase = Phase.BESIDE_SCAN
    shown_by_sample = Sample.IGNORED
    offence = "are orphans"

    def __init__(self, target: Target, links: list[Link], obstacle: Exception | None = None) -> None:
        """The `links` all start from the same columns of `target.layer`."""
        file = target.contract.file
        options = target.layer_contract.foreign_keys or file.foreign_keys
        if options is None and file.conformance:
            # The standard asks for whole foreign keys, so whoever relaxes conformance relaxes them too.
            options = file.conformance.model_copy(update={"mostly": None, "max_count": None})
        super().__init__(target, options, ",".join(links[0].columns) if links else None)
        self.links, self._obstacle = links, obstacle

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        package = target.package
        if package.damage:
            return []
        links: list[Link] = []
        try:
            if may_have_links(package.catalogue):
                seconds = limits.view_seconds(package.snapshot.bytes)
                links = run_isolated(lambda: read_links(package.connection, package.catalogue), seconds)
        except Exception as error:
            return [cls(target, [], error)]
        groups: dict[tuple[str, tuple[str, ...]], list[Link]] = {}
        for link in links:
            groups.setdefault((link.table.name, link.columns), []).append(link)
        rules = [
            cls(replace(target, layer=group[0].table, layer_contract=target.contract.layer(name)), group)
            for (name, _), group in groups.items()
        ]
        linked = {name for name, _ in groups}
        # A house policy sets options for whatever links there are, and does not ask that each layer has one.
        is_policy = any(entry.foreign_keys for entry in target.contract.every_layer)
        for layer in () if is_policy else package.catalogue.layers:
            terms = target.contract.layer(layer.name)
            if terms.foreign_keys and layer.name not in linked and not layer.fault:
                nothing = CannotJudge("the layer declares no foreign key that can be checked")
                rules.append(cls(replace(target, layer=layer, layer_contract=terms), [], nothing))
        return rules

    @property
    def layer_name(self) -> str | None:
        return self.target.layer.name or None

    @property
    def expectation(self) -> str:
        parents = " and of ".join(link.parent for link in self.links)
        return f"Each {self.column} leads to a row of {parents}" if self.links else "No row is an orphan"

    def evaluate(self, scan: Scan) -> Tally:
        if self._obstacle:
            raise self._obstacle
        if self.target.scope == "sampled":
            raise NotApplicable("the links between tables are left to a full run")
        filled = [f"{quote(column)} IS NOT NULL" for column in self.links[0].columns]
        chosen = " AND ".join(f"({one}\n)" for one in (*filled, self.options.where) if one)
        return Tally(count_rows(scan.connection, self.target.layer, chosen), self._findings(chosen))

    def _findings(self, chosen: str) -> Iterator[Finding]:
        earlier: list[str] = []
        for link in self.links:
            conditions = chosen, link.orphans, *earlier
            earlier.append(f"NOT ({link.orphans})")  # A row counts once, however many parents it lacks.
            for batch in self.target.batches(link.columns, where=conditions):
                values = (
                    ", ".join(map(show, row)) for row in zip(*map(batch.stored, link.columns), strict=True)
                )
                messages = (
                    f"{self.column} is {one}, which matches no row of {link.parent}" for one in values
                )
                yield from batch.findings(range(len(batch)), messages)
