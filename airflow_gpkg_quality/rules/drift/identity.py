"""Whether the business ids still name the features that they named."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pydantic import JsonValue

from airflow_gpkg_quality.comparison.changes import LayerChanges, box_shifts
from airflow_gpkg_quality.comparison.hashing import is_filled
from airflow_gpkg_quality.comparison.pairing import count_distinct, is_among
from airflow_gpkg_quality.comparison.traits import ValueKind
from airflow_gpkg_quality.contract.drift import IdentityLimit, ValueLimits
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.rules.base import NotApplicable, Tally, Target
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import HANDFUL, LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.distance import LayerScale
from airflow_gpkg_quality.rules.drift.id_sample import comparable_samples
from airflow_gpkg_quality.rules.drift.settings import setting_of
from airflow_gpkg_quality.rules.drift.symptoms.base import mostly

CHANGED_SHARE = 0.3
# Of features that are otherwise the same, which is surer evidence than ids that came and went.
_REIDENTIFIED_SHARE = 0.05


@dataclass(frozen=True)
class _Ids:
    """How many different ids each version has, how many both have, and how their features moved."""

    before: int
    now: int
    common: int
    dx: Floats
    dy: Floats
    reidentified: int = 0
    # What goes before "ids" and "features" in a message.
    adjective: str = ""


def _all_ids(changes: LayerChanges) -> _Ids:
    column = changes.keys()
    if not (len(changes.removed) or len(changes.added) or len(column.changed)):
        before = now = common = column.held
    else:
        old, new = (codes[is_filled(codes)] for codes in (column.old_codes, column.new_codes))
        before, now = count_distinct(old), count_distinct(new)
        common = before + now - count_distinct(np.append(old, new))
    return _Ids(before, now, common, *changes.shifts, len(changes.reidentified))


def _has_new_times(changes: LayerChanges | None) -> bool:
    """Return whether the new features have dates or times that no published feature had."""
    if changes is None:
        return False
    columns = (changes.column(name) for name in changes.columns)
    return any(
        mostly(~is_among(column.new_codes[changes.added], column.old_codes))
        for column in columns
        if mostly(column.old_traits["kind"] == ValueKind.INSTANT)
    )


def _sampled_ids(versions: Versions) -> _Ids:
    now, before = comparable_samples(*versions.profiles("ids"))
    _, old, new = np.intersect1d(before["hash"], now["hash"], return_indices=True)
    sides = ("x", "y", "width", "height")
    dx, dy = box_shifts(tuple(before[side][old] for side in sides), tuple(now[side][new] for side in sides))
    return _Ids(len(before), len(now), len(old), dx, dy, adjective="sampled ")


class Identity(LayerDriftRule[IdentityLimit]):
    """The business ids are still those of the published file, and their features are where they were."""

    id = "drift.identity"
    setting_kind = IdentityLimit

    @classmethod
    def applies(cls, target: Target) -> bool:
        return bool(target.id_columns)

    @property
    def expectation(self) -> str:
        return f"At most {percent(self.setting.share(CHANGED_SHARE))} of the ids are replaced or have moved"

    def compare_layer(self, versions: Versions) -> Tally:
        changes = versions.changes
        ids = _all_ids(changes) if changes and changes.id_columns else _sampled_ids(versions)
        noun = f"{ids.adjective}ids"
        # Ids that went while their rows stayed.
        kept = min(1, versions.now.count / max(1, versions.before.count))
        lacking = round(kept * ids.before) - ids.now
        # This count is an estimate, so a handful of it proves nothing.
        if lacking > HANDFUL and self._is_too_many(lacking, ids.before):
            fault = (
                f"{lacking:,} of {ids.before:,} {noun} are gone while rows remain: ids are NULL or repeated"
            )
            return Tally(2, [Finding(fault)], details={"compared": ids.before}, absolute=True)
        # Ids that only went, or only came, are a matter for the feature count.
        if not (compared := min(ids.before, ids.now)):
            raise NotApplicable("the two files have too few ids to compare")
        replaced = compared - ids.common
        message = f"{replaced:,} of {compared:,} {noun} were replaced"
        details: dict[str, JsonValue] = {"compared": compared, "replaced": replaced}
        # Each fault by its kind, with the share of the ids that it concerns.
        faults: dict[str, tuple[str, float]] = {}
        # In a feed of events the features themselves are new, and `drift.values` knows if that is usual.
        is_feed = self.setting.value is True and ids.reidentified < replaced / 10 and _has_new_times(changes)
        if self._is_too_many(replaced, compared) and not is_feed:
            faults["ids replaced"] = f"{message} by others, as if dealt out anew", replaced / compared
        elif self._is_too_many(ids.reidentified, compared, _REIDENTIFIED_SHARE):
            fault = (
                f"{ids.reidentified:,} of {compared:,} features are otherwise the same, and have another id"
            )
            faults["ids replaced"] = fault, ids.reidentified / compared
        if versions.before.extent and versions.same_crs:
            scale = LayerScale(self.target.layer.crs, versions.before.extent)
            far = scale.lengths(ids.dx, ids.dy) > scale.least_move(self.setting.moved_m)
            if not self._has_volatile_geometry:
                faults |= self._moves(ids, ids.dx[far], ids.dy[far], scale)
            details["moved"] = int(far.sum())
            message += f", and {far.sum():,} moved"
        elif versions.before.extent:
            message += "; their places were not compared, since the CRS changed"
        for kind, (_, share) in faults.items():
            versions.keep_share(kind, share)
        learns = self.setting.value is True
        findings = [
            Finding(fault)
            for kind, (fault, share) in faults.items()
            if not (learns and versions.habits.is_usual(kind, share))
        ]
        return Tally(2, findings, message=None if findings else message, details=details, absolute=True)

    @property
    def _has_volatile_geometry(self) -> bool:
        geometry = self.target.layer.geometry
        return geometry is not None and setting_of(self.target, "values", ValueLimits).is_volatile(
            geometry.name
        )

    def _is_too_many(self, count: int, among: int, default: float = CHANGED_SHARE) -> bool:
        # A contract that is stricter than the default is taken at its word.
        handful = 0 if self.setting.share(CHANGED_SHARE) < CHANGED_SHARE else HANDFUL
        return count > max(handful, self.setting.share(default) * among)

    def _moves(self, ids: _Ids, dx: Floats, dy: Floats, scale: LayerScale) -> dict[str, tuple[str, float]]:
        if not len(dx):
            return {}
        shift, is_alike = scale.common_move(dx, dy)
        alike, among = int(is_alike.sum()), max(ids.common, len(dx))
        if self._is_too_many(alike, among) or alike == among > 2:
            fault = f"{alike:,} of {among:,} {ids.adjective}features moved together, {scale.describe(*shift)}"
            return {"ids shifted": (fault, alike / among)}
        if self._is_too_many(len(dx), among):
            typical = scale.in_words(float(np.median(scale.lengths(dx, dy))))
            fault = (
                f"{len(dx):,} of {among:,} {ids.adjective}ids now name a feature somewhere else, typically "
                f"{typical} away, as if the ids were dealt out anew"
            )
            return {"ids moved": (fault, len(dx) / among)}
        return {}
