"""Conditions (`where`) that choose no row, and the slip of letter case that often explains them."""

from __future__ import annotations

import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Self

from pydantic import BaseModel

from airflow_gpkg_quality.contract.relations import OtherLayer
from airflow_gpkg_quality.contract.setting import Options
from airflow_gpkg_quality.contract.sql import mentions, texts_in, with_texts
from airflow_gpkg_quality.findings import Finding, Severity, show
from airflow_gpkg_quality.geopackage.batches import Selection, select_sql
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.identifiers import quote
from airflow_gpkg_quality.rules.base import Phase, Rule, Sample, Scan, Tally, Target

_MOST_SPELLINGS_TRIED = 20


def chooses_a_row(connection: sqlite3.Connection, layer: Layer, where: str, among: Selection) -> bool:
    rows = select_sql(layer, (), replace(among, where=(*among.where, where)))
    return bool(connection.execute(f"SELECT EXISTS ({rows})").fetchone()[0])


class Conditions(Rule):
    """No `where` misses every row only because the data spells a value in another letter case."""

    id = "layer.where"
    phase = Phase.BESIDE_SCAN
    shown_by_sample = Sample.IGNORED
    default_severity = Severity.WARNING
    expectation = "Each where spells its values as the data does"

    def __init__(self, target: Target, conditions: list[tuple[Layer, str]]) -> None:
        super().__init__(target)
        self.conditions = conditions

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        terms = target.layer_contract
        stated = dict.fromkeys(_conditions([terms, terms.topology_rules(target.contract.classes).rules]))
        conditions = [
            (layer, where)
            for name, where in stated
            if texts_in(where) and (layer := target.package.catalogue.layer(name or target.layer.name))
        ]
        return [cls(target, conditions)] if conditions else []

    def evaluate(self, scan: Scan) -> Tally:
        findings = []
        for layer, where in self.conditions:
            try:
                spellings = None if layer.fault else _spellings_that_choose(scan.connection, layer, where)
            except sqlite3.OperationalError:
                continue  # The rule that has this condition reports why it cannot run.
            if spellings:
                has = " and ".join(f"{show(found)} for {show(text)}" for text, found in spellings.items())
                findings.append(Finding(f"where {where} chooses no row, but {layer.name} has {has}"))
        return Tally(len(self.conditions), findings)


def _conditions(part: object) -> Iterator[tuple[str | None, str]]:
    """Find each `where` in a part of a contract, with its layer if that is another one of the same file."""
    if isinstance(part, Options) and part.is_off:
        return
    if isinstance(part, Options) and part.where:
        yield None, part.where
    if isinstance(part, OtherLayer) and part.where and not part.file:
        yield part.layer, part.where
    members = vars(part) if isinstance(part, BaseModel) else part
    members = list(members.values()) if isinstance(members, dict) else members
    for member in members if isinstance(members, list | tuple) else ():
        yield from _conditions(member)


def _spellings_that_choose(connection: sqlite3.Connection, layer: Layer, where: str) -> dict[str, str] | None:
    """Find the data's spellings with which a condition that chooses no row would choose one."""
    if chooses_a_row(connection, layer, where, Selection()):
        return None
    texts = {_loosely(text): text for text in texts_in(where)}
    variants: list[tuple[str, str]] = []
    for column in layer.columns:
        if mentions(where, column.name):
            name = quote(column.name)
            values = connection.execute(
                f"SELECT DISTINCT {name} FROM {quote(layer.name)} WHERE typeof({name}) = 'text'"
            )
            variants += ((text, one) for (one,) in values if (text := texts.get(_loosely(one), one)) != one)
    trials = (
        [*(dict([variant]) for variant in variants[:_MOST_SPELLINGS_TRIED]), dict(variants)]
        if variants
        else []
    )
    return next(
        (one for one in trials if chooses_a_row(connection, layer, with_texts(where, one), Selection())), None
    )


def _loosely(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip().casefold()
