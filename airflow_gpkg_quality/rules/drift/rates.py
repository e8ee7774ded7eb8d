"""Rules whose offenders are multiplying, whether or not they still pass."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from typing import Self

from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.findings import Finding, Severity
from airflow_gpkg_quality.manifest import Manifest
from airflow_gpkg_quality.results import Record, Status
from airflow_gpkg_quality.rules.base import Comparison, NotApplicable, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, DriftRule, has_baseline_layer

RATE_RISE = 0.5
_DEVIATIONS = 4
_RECENT = 7


class ViolationRate(DriftRule[Limit]):
    """No rule's share of offenders is rising, even one that `mostly` still lets pass."""

    id = "drift.violation_rate"
    setting_kind = Limit
    # The contract has said what rate consumers can live with. This is notice that it will be reached.
    default_severity = Severity.WARNING

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        return [cls(target)] if has_baseline_layer(target) and not target.layer.is_tiles else []

    @property
    def expectation(self) -> str:
        return f"No rule's rate is more than {percent(self.setting.share(RATE_RISE))} above its usual one"

    def compare(self, comparison: Comparison, published: list[Manifest]) -> Tally:
        if comparison.manifest.scope != "full":
            raise NotApplicable(
                f"this check is {comparison.manifest.scope}, and its rates are not the layer's"
            )
        # A file that was only measured has no run, and no rule ever looked at it.
        judged = [one for one in published if one.scope == "full" and one.run]
        if not judged:
            raise NotApplicable(
                "no published file was checked in full, so there are no rates to compare with"
            )
        records = [
            record
            for record in comparison.records
            if record.layer == self.layer_name
            and record.level not in ("file", "layer", "drift")
            and record.checked
        ]
        findings = [
            Finding(rise) for one in records if (rise := self._rise(one, comparison.manifest, judged))
        ]
        return Tally(len(records), findings, message=None if findings else "no rate is rising", absolute=True)

    def _rise(self, record: Record, manifest: Manifest, judged: list[Manifest]) -> str | None:
        rates = []
        for earlier in judged:
            count, checked = earlier.violations.get(record.key, (0, 0))
            # A rule is listed only if it had offenders or a threshold. Under another contract, it may be new.
            if not checked and earlier.contract != manifest.contract:
                break
            rates.append(count / checked if checked else 0.0)
        if not (rates and record.rate and record.count and record.checked) or record.rate <= rates[0]:
            return None
        # The longer view sees a creep that the recent one has followed.
        usual = min(statistics.median_low(rates[:_RECENT]), statistics.median_low(rates))
        expected = usual * record.checked
        beyond_chance = record.count - expected > max(HANDFUL, _DEVIATIONS * math.sqrt(expected + 1))
        if not beyond_chance or record.rate <= usual * (1 + self.setting.share(RATE_RISE)):
            return None
        passing = "; the rule still passes" if record.status is Status.PASSED else ""
        rewritten = "; the contract changed too" if judged[0].contract != manifest.contract else ""
        return (
            f"{record.key} rose from a usual {percent(usual)} to {percent(record.rate)} "
            f"({record.count:,} of {record.checked:,}){passing}{rewritten}"
        )
