"""The published features that a delivery no longer has."""

from __future__ import annotations

import numpy as np

from airflow_gpkg_quality.comparison.changes import LayerChanges
from airflow_gpkg_quality.comparison.hashing import is_filled
from airflow_gpkg_quality.comparison.pairing import is_among
from airflow_gpkg_quality.contract.drift import Limit
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import LayerDriftRule, Versions

_MOST_FINDINGS = 50_000
_NAMED = 5


def _lost_rows(changes: LayerChanges) -> Ints:
    """Return the published rows that are gone. With a business id, those whose id is gone."""
    rows = np.union1d(changes.removed, changes.old_rows[changes.reidentified])
    if not (changes.id_columns and len(rows)):
        return rows
    ids = changes.old.key_codes(changes.key)[rows]
    return rows[~(is_filled(ids) & is_among(ids, changes.new.key_codes(changes.key)))]


class Lost(LayerDriftRule[Limit]):
    """Published features that are gone are listed, and block beyond a share that the contract gives."""

    id = "drift.lost"
    finds_losses = True
    setting_kind = Limit
    is_symptom = True
    default_severity = Severity.RECORD

    @property
    def _limit(self) -> float | None:
        """The share that may be gone. A severity alone, as in `lost: {severity: error}`, allows none."""
        if not isinstance(self.setting.value, bool):
            return self.setting.value
        sections = self.target.contract.drift, self.target.layer_contract.drift
        return 0 if any(one and one.lost and one.lost.severity for one in sections) else None

    @property
    def expectation(self) -> str:
        if self._limit is None:
            return "The published features that are gone are listed"
        most = f"At most {percent(self._limit)}" if self._limit else "None"
        return f"{most} of the published features are gone"

    def compare_layer(self, versions: Versions) -> Tally:
        changes, limit = versions.required_changes(), self._limit
        rows, count = _lost_rows(changes), changes.old.count
        is_over = limit is not None and len(rows) > limit * count + 1e-9
        # The contract's severity is for a loss beyond its share. A smaller one is only recorded.
        severity = (self.setting.severity or Severity.ERROR) if is_over else Severity.RECORD
        self.options = self.options.model_copy(update={"severity": severity})
        examples = versions.examples(blocks=severity is Severity.ERROR) if len(rows) else None
        findings = examples.of_lost(rows[:_MOST_FINDINGS], severity) if examples else []
        message = (
            f"{len(rows):,} of the {count:,} published features {'is' if len(rows) == 1 else 'are'} gone"
        )
        if ids := [str(one.id) for one in findings[:_NAMED] if one.id is not None]:
            message += f": {changes.key_name} {', '.join(ids)}{', ...' if len(rows) > len(ids) else ''}"
        if len(rows) > len(findings):
            message += f"; the first {len(findings):,} are listed"
        if is_over:
            message += f"; the contract allows {percent(limit) if limit else 'none'}"
        return Tally(max(1, count), findings, message=message, details={"went": len(rows)}, absolute=True)
