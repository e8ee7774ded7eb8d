"""Rules about the names of layers and columns."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar, Self

from airflow_gpkg_quality.contract.policy import kinds_of
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.rules.base import Phase, Rule, Sample, Scan, Tally, Target
from airflow_gpkg_quality.rules.layer import between


class _NameRule(Rule):
    phase = Phase.CATALOGUE
    shown_by_sample = Sample.IGNORED
    unit = "names"
    # Its key under `layer_names` or `column_names`.
    key_in_section: ClassVar[str]

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        layer = target.layer
        rules = target.contract.layer_names if cls.level == "layer" else target.contract.column_names
        if not rules or layer.is_housekeeping or not rules.chooses(layer.name, kinds_of(layer)):
            return []
        setting = getattr(rules, cls.key_in_section)
        return [cls(target, setting)] if setting else []

    @property
    def subject(self) -> str:
        return "The layer's name" if self.level == "layer" else "Each column's name"

    @abstractmethod
    def fault(self, name: str) -> str | None:
        """Say what is wrong with a name, if anything."""

    def evaluate(self, scan: Scan) -> Tally:
        layer = self.target.layer
        geometry = [layer.geometry.name] if layer.geometry else []
        names = [layer.name] if self.level == "layer" else [*(one.name for one in layer.columns), *geometry]
        findings = [
            Finding(f"the {self.level} name {name!r} {fault}", id=name)
            for name in names
            if (fault := self.fault(name))
        ]
        return Tally(len(names), findings)


class LayerName(_NameRule):
    """The layer's name matches the pattern under `layer_names`."""

    id, key_in_section = "layer.name", "pattern"

    @property
    def expectation(self) -> str:
        return f"{self.subject} matches {self.value}"

    def fault(self, name: str) -> str | None:
        return None if re.search(self.value, name) else f"does not match {self.value}"


class LayerNameLength(_NameRule):
    """The layer's name has the length under `layer_names`."""

    id, key_in_section = "layer.name_length", "length"

    @property
    def expectation(self) -> str:
        return f"{self.subject} has {between(*self.value)} characters"

    def fault(self, name: str) -> str | None:
        low, high = self.value
        fits = (low is None or len(name) >= low) and (high is None or len(name) <= high)
        return (
            None if fits else f"has {len(name):,} characters, but the contract asks for {between(low, high)}"
        )


class ColumnName(LayerName):
    """Each column's name, the fid's and the geometry's too, matches the pattern under `column_names`."""

    id = "column.name"


class ColumnNameLength(LayerNameLength):
    """Each column's name has the length under `column_names`."""

    id = "column.name_length"


RULES = (LayerName, LayerNameLength, ColumnName, ColumnNameLength)
