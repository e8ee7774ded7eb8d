"""The rule that reports a file's violations of the GeoPackage standard."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Self

from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.rules.base import Phase, Rule, Sample, Scan, Tally, Target
from airflow_gpkg_quality.rules.conformance.checks import violations
from airflow_gpkg_quality.rules.conformance.violation import FOR_GDAL, Violation, warning

_REQUIREMENTS_SPELT_OUT = 5


class Conformance(Rule):
    """The file follows the GeoPackage standard, 1.0 to 1.4, and the constraints that it declares itself."""

    id = "file.conformance"
    phase = Phase.BESIDE_SCAN
    about_file = True
    unit = "files"
    offence = "depart from the GeoPackage standard"

    def __init__(self, target: Target) -> None:
        super().__init__(target, target.contract.file.conformance)
        self.shown_by_sample = Sample.ONLY_REFUTES if target.scope == "sampled" else Sample.IGNORED

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target)]

    @property
    def expectation(self) -> str:
        return "The file follows the GeoPackage standard and the constraints that it declares"

    def evaluate(self, scan: Scan) -> Tally:
        scan_rows = self.target.scope != "sampled"
        catalogue = self.target.package.catalogue
        unreadable = [*catalogue.unreadable, *(layer.name for layer in catalogue.layers if layer.fault)]
        unlisted = [
            warning(FOR_GDAL, f"{name!r} is a layer although gpkg_contents lacks it, and it {fault}")
            for name, fault in catalogue.unreadable.items()
        ]
        counts: Counter[int] = Counter()
        examples: dict[int, Violation] = {}

        def findings() -> Iterator[Finding]:
            found = violations(scan.connection, scan_rows=scan_rows, unreadable=unreadable)
            for violation in chain(found, unlisted):
                counts[violation.requirement] += 1
                example = examples.setdefault(violation.requirement, violation)
                if example.severity.rank > violation.severity.rank:
                    examples[violation.requirement] = violation
                yield Finding(violation.cited, violation.fid, severity=violation.severity)

        tally = Tally(1, findings())
        tally.checked = max(1, len(tally.findings))
        tally.absolute = Severity.ERROR in tally.findings.severities
        tally.message = _summary(counts, examples)
        if not scan_rows:
            tally.message += "; foreign keys and declared constraints on rows are left to a full run"
        tally.details = {
            "requirements": {str(number): count for number, count in sorted(counts.items())},
            "rows_scanned": scan_rows,
        }
        return tally


def _summary(counts: Counter[int], examples: dict[int, Violation]) -> str:
    """Word one example of each requirement that is violated, errors first."""
    if not counts:
        return "No departure from the GeoPackage standard was found"
    ordered = sorted(
        examples.values(), key=lambda found: (found.severity != Severity.ERROR, found.requirement)
    )
    parts = [
        found.cited + (f" (and {others:,} more)" if (others := counts[found.requirement] - 1) else "")
        for found in ordered[:_REQUIREMENTS_SPELT_OUT]
    ]
    if rest := ordered[_REQUIREMENTS_SPELT_OUT:]:
        parts.append("also " + ", ".join(found.source for found in rest))
    return "; ".join(parts)
