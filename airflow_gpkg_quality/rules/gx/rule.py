"""The `gx.TYPE` rules."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from airflow_gpkg_quality.contract.gx import ExpectationEntry
from airflow_gpkg_quality.rules.base import NotApplicable, Phase, Rule, Scan, Tally, Target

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
        name: str,
        entry: ExpectationEntry,
        question: BoundExpectation,
        sitting: LayerValidator,
    ) -> None:
        from airflow_gpkg_quality.gx.needs import Reach

        super().__init__(target, entry, entry.column and target.column(entry.column))
        self.name, self.question, self.sitting = name, question, sitting
        self.group = sitting
        self.needs_columns = tuple(name for name, source in question.sources.items() if source is None)
        self.shown_by_sample = question.reach is Reach.ROW
        if question.reach is Reach.SCHEMA or sitting.reads_all:
            self.shown_by_sample = None

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        entries = list(target.layer_contract.named_expectations())
        if not entries:
            return []
        from airflow_gpkg_quality.gx.gate import BoundExpectation, LayerValidator

        questions = [BoundExpectation(entry.build(), target, entry.where) for _, entry in entries]
        sitting = LayerValidator(target, questions)
        return [cls(target, *entry, one, sitting) for entry, one in zip(entries, questions, strict=True)]

    @property
    def expectation(self) -> str:
        return self.question.sentence

    def evaluate(self, scan: Scan) -> Tally:
        if not self.sitting.can_answer(self.question):
            raise NotApplicable("it is about all rows together, of which a sample proves nothing")
        tally = self.sitting.answer(self.question, scan)
        if tally.message and tally.findings:
            tally.message = f"{self.expectation}; {tally.message}"
        return tally
