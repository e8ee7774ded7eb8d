"""The `gx.TYPE` rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from airflow_gpkg_quality.gx_rules.settings import ExpectationEntry
from airflow_gpkg_quality.rules.base import NotApplicable, Phase, Rule, Sample, Scan, Tally, Target, WaivedBy

if TYPE_CHECKING:
    from airflow_gpkg_quality.gx.gate import BoundExpectation, LayerValidator


class Expectation(Rule):
    """An expectation is met when Great Expectations runs it."""

    id = "gx.TYPE"
    phase = Phase.AFTER_LAYER
    offence = "are unexpected"

    def __init__(
        self,
        target: Target,
        entry: ExpectationEntry,
        bound: BoundExpectation,
        validator: LayerValidator,
    ) -> None:
        from airflow_gpkg_quality.gx.needs import Reach

        super().__init__(target, entry, entry.column and target.column(entry.column))
        self.name, self.bound, self.validator = entry._rule_id, bound, validator
        self.group = validator
        self.needs_columns = tuple(name for name, source in bound.sources.items() if source is None)
        self.shown_by_sample = Sample.ESTIMATES if bound.reach is Reach.ROW else Sample.ONLY_REFUTES
        if bound.reach is Reach.SCHEMA or validator.reads_all:
            self.shown_by_sample = Sample.IGNORED

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        entries = getattr(target.layer_contract, "expectations", ())
        if not entries:
            return []
        from airflow_gpkg_quality.gx.gate import BoundExpectation, LayerValidator

        expectations = [BoundExpectation(entry._expectation, target, entry.where) for entry in entries]
        validator = LayerValidator(target, expectations)
        return [cls(target, entry, one, validator) for entry, one in zip(entries, expectations, strict=True)]

    @property
    def expectation(self) -> str:
        return self.bound.sentence

    @property
    def waived_by(self) -> WaivedBy:
        of_geometries = self.name.startswith("gx.expect_column_geometries_")
        return WaivedBy.VALUE_AND_SHAPE if of_geometries else WaivedBy.VALUE

    def evaluate(self, scan: Scan) -> Tally:
        if not self.validator.can_validate(self.bound):
            raise NotApplicable("it is about all rows together, of which a sample proves nothing")
        tally = self.validator.validate(self.bound, scan)
        if tally.message and tally.findings:
            tally.message = f"{self.expectation}; {tally.message}"
        return tally
