"""Everything that a rule is written with. Start at `Rule`.

An `Aggregator` measures batches of rows into partial results, and merges them. A `Rule` turns the merged
result, or its own reading of the file, into a `Tally`. The engine judges the tally against the contract.
"""

from airflow_gpkg_quality.errors import CannotJudge
from airflow_gpkg_quality.rules.base.rule import (
    AggregatingRule,
    NotApplicable,
    Phase,
    RowRule,
    Rule,
    Sample,
    WaivedBy,
)
from airflow_gpkg_quality.rules.base.scan import Aggregator, Comparison, Partial, Scan
from airflow_gpkg_quality.rules.base.tally import Tally
from airflow_gpkg_quality.rules.base.target import Target

__all__ = [
    "AggregatingRule",
    "Aggregator",
    "CannotJudge",
    "Comparison",
    "NotApplicable",
    "Partial",
    "Phase",
    "RowRule",
    "Rule",
    "Sample",
    "Scan",
    "Tally",
    "Target",
    "WaivedBy",
]
