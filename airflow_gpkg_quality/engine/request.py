"""The options of one check."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from airflow_gpkg_quality.comparison.files import PublishedFeatures
from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.engine.rows import WatermarkValue
from airflow_gpkg_quality.engine.summary import FullSummary, Summary
from airflow_gpkg_quality.manifest import Manifest, Run, utc_now
from airflow_gpkg_quality.results import LEVELS
from airflow_gpkg_quality.rules.base import Rule, Scan
from airflow_gpkg_quality.rules.registry import rules_for

# Called with the name of a stage of the check, and how many of how many jobs are done.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Request:
    """How to check a file: the contract, the rows to read, and what to compare with."""

    contract: Contract
    # Gives the rule classes to plan for a contract.
    rules: Callable[[Contract], Sequence[type[Rule]]] = rules_for
    levels: Collection[str] = LEVELS
    sample: int | None = None
    seed: int = 0
    incremental: bool = False
    # A sampled check does not read the whole file to hash it, unless it is to be published.
    always_hash: bool = False
    # These three become the `Comparison` that drift rules work from.
    baseline: Manifest | None = None
    earlier: tuple[Manifest, ...] = ()
    baseline_fault: str | None = None
    first_run: bool = False
    # The baseline's fingerprints, and the file to write the delivery's to. That file's folder is for scratch.
    published: PublishedFeatures | None = None
    fingerprints: Path | None = None
    # Whether the manifest gets the digests of the content, which need all rows and `fingerprints`.
    digests: bool = False
    run: Run | None = None
    now: datetime = field(default_factory=utc_now)
    workers: int = 1
    progress: Progress | None = None
    # False if the manifest will not be kept, and so needs no hash.
    hashed: bool = True
    # Makes what the scan measures of each layer apart from its rules, given the last watermark.
    summarise: Callable[[Scan, WatermarkValue], Summary] = FullSummary

    def __post_init__(self) -> None:
        # Now, so that a bad contract or extension is refused before the file is touched.
        object.__setattr__(self, "contract", self.contract.prepared())
        self.rules(self.contract)

    @property
    def hashes(self) -> bool:
        """Whether the check computes the file's SHA-256."""
        return (self.sample is None or self.always_hash) and self.hashed

    @property
    def compares(self) -> bool:
        """Whether the check has drift rules."""
        return bool(self.baseline or self.baseline_fault or self.first_run or set(self.levels) == {"drift"})
