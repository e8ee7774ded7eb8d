"""The values of a layer, feature by feature, against the published ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from airflow_gpkg_quality.comparison.changes import ColumnChanges, spread_over
from airflow_gpkg_quality.contract.drift import IdentityLimit, Limit, ValueLimits
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Finding, Severity, feature_name
from airflow_gpkg_quality.geopackage.geometry.arrays import Ints
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Tally
from airflow_gpkg_quality.rules.drift.bands import percent
from airflow_gpkg_quality.rules.drift.base import LayerDriftRule, Versions
from airflow_gpkg_quality.rules.drift.distance import LayerScale
from airflow_gpkg_quality.rules.drift.examples import Examples
from airflow_gpkg_quality.rules.drift.habits import CHANGED
from airflow_gpkg_quality.rules.drift.settings import setting_of
from airflow_gpkg_quality.rules.drift.symptoms.base import Certainty, Symptom
from airflow_gpkg_quality.rules.drift.symptoms.columns import column_symptoms, count_beyond_revisions
from airflow_gpkg_quality.rules.drift.symptoms.rows import doubled, replaced, vanished
from airflow_gpkg_quality.rules.drift.symptoms.shapes import shape_symptoms
from airflow_gpkg_quality.text import plural

_MOST_FINDINGS, _FEWEST_FOR_A_FAULT = 10_000, 20
_FAULTS_IN_A_MESSAGE = 4
_PAIRS_KEPT = 30
_OVER_LIMIT = "limit"
_MOVES = ("swapped", "moved", "shifted")


@dataclass(frozen=True)
class _Fault:
    # None for the geometry, and for the rows as a whole.
    column: str | None
    sentence: str
    symptom: Symptom
    severity: Severity

    def findings(self, examples: Examples, most: int) -> list[Finding]:
        symptom, severity, findings = self.symptom, self.severity, []
        if symptom.pairs is not None:
            pairs = symptom.pairs[:most]
            if self.column:
                findings += examples.of_edits(self.column, pairs, severity)
            elif symptom.kind == _OVER_LIMIT:
                findings += examples.of_rows(
                    examples.changes.new_rows[pairs], ["it changed"] * len(pairs), severity
                )
            else:
                findings += examples.of_reshaped(pairs, severity)
        if symptom.added is not None:
            rows = symptom.added[:most]
            findings += examples.of_rows(rows, [f"it is new, and {symptom.clause}"] * len(rows), severity)
        if symptom.removed is not None:
            findings += examples.of_lost(symptom.removed[:most], severity, self.column)
        return findings or [Finding(self.sentence, severity=severity)]

    def with_example(self, first: Finding) -> str:
        if first.fid is None:
            return f"{self.sentence} ({first.message})"
        name = feature_name(first.fid, first.id)
        has_pairs = self.symptom.pairs is not None and len(self.symptom.pairs)
        return (
            f"{self.sentence} ({name}: {first.message})" if has_pairs else f"{self.sentence}, such as {name}"
        )


class Values(LayerDriftRule[ValueLimits]):
    """No column has changed in a way that updates do not, such as values that moved or were scaled."""

    id = "drift.values"
    setting_kind = ValueLimits

    @property
    def expectation(self) -> str:
        limit = (
            "" if self.setting.changed is None else f", and at most {percent(self.setting.changed)} change"
        )
        return f"The features change only as updates change them{limit}"

    def compare_layer(self, versions: Versions) -> Tally:
        changes = versions.required_changes()
        if not changes.old.count or not changes.new.count:
            raise NotApplicable("the layer is empty in one of the two files")
        self._refuse_unknown_columns()
        review = _Review(self.setting, versions)
        faults = sorted(review.faults(), key=lambda one: (one.severity.rank, one.symptom.kind == _OVER_LIMIT))
        blocks = bool(faults) and (self.setting.severity or faults[0].severity) is Severity.ERROR
        examples = versions.examples(blocks=blocks)
        summary = examples.summary(int(review.edited.sum()), review.moved, review.columns)
        versions.keep_summary(summary)
        most = max(_FEWEST_FOR_A_FAULT, _MOST_FINDINGS // max(1, len(faults)))
        found = [fault.findings(examples, most) for fault in faults]
        sentences = [fault.with_example(some[0]) for fault, some in zip(faults, found, strict=True)]
        if more := len(sentences[_FAULTS_IN_A_MESSAGE:]):
            sentences[_FAULTS_IN_A_MESSAGE:] = [f"And {plural(more, 'other change')}"]
        findings = [finding for some in found for finding in some]
        return Tally(
            max(changes.new.count, len(findings)),
            findings,
            message=". ".join(sentences) or summary.in_words,
            details=summary.model_dump(include={"matched_by", "came", "went", "changed", "moved"}),
            absolute=True,
        )

    def _refuse_unknown_columns(self) -> None:
        """Refuse a misspelt name in a layer's own settings. Those at the top serve many layers."""
        drift, layer = self.target.layer_contract.drift, self.target.layer
        names = [column.name for column in (*layer.columns, layer.geometry) if column]
        known = {name.casefold() for name in (*names, *self.target.layer_contract.columns)}
        for name in (*drift.values.volatile, *drift.values.columns) if drift and drift.values else ():
            if name.casefold() not in known:
                raise CannotJudge(
                    f"drift.values names the column {name!r}, which the layer lacks; {suggest(name, names)}"
                )


class _Review:
    """One pass over a layer's columns, which finds the faults and notes how much changed."""

    def __init__(self, setting: ValueLimits, versions: Versions) -> None:
        self.setting, self.versions, self.changes = setting, versions, versions.required_changes()
        # For each column that changed, in how many pairs, and some of them.
        self.columns: dict[str, tuple[int, Ints]] = {}
        self.edited = np.zeros(self.changes.paired, np.bool_)
        self.moved: Ints = np.arange(0)
        # The pairs that count towards the layer's `changed`.
        self._counted = self.edited.copy()

    def faults(self) -> Iterator[_Fault]:
        changes = self.changes
        for name in changes.columns:
            yield from self._of_column(changes.column(name))
        if changes.has_places and (geometry := self.versions.target.layer.geometry):
            yield from self._of_geometry(geometry.name)
        symptoms = [doubled(changes), None if self.versions.has_blocked("identity") else replaced(changes)]
        if worst := self._worst(filter(None, symptoms), ""):
            yield _Fault(None, worst[0].clause, *worst)
        yield from self._over_limit(None, "something", np.flatnonzero(self._counted), self.setting.changed)

    def _note(self, name: str, pairs: Ints) -> bool:
        """Note the pairs in which a column or the geometry changed, and return whether it is to be judged."""
        self.edited[pairs] = True
        is_judged = not self.setting.is_volatile(name)
        self._counted[pairs] |= is_judged and self.setting.limit_of(name) is None
        return is_judged

    def _of_column(self, column: ColumnChanges) -> Iterator[_Fault]:
        name, changed = column.name, column.changed
        if len(changed):
            self.columns[name] = len(changed), spread_over(changed, _PAIRS_KEPT)
        self.versions.keep_share(CHANGED, self._share(count_beyond_revisions(column)), name)
        if not self._note(name, changed):
            return
        limit = self.setting.limit_of(name)
        is_told = name in self.changes.id_columns and self.versions.has_blocked("identity")
        for symptoms in (() if is_told else column_symptoms(column), filter(None, [vanished(column)])):
            if worst := self._worst(symptoms, name, limit):
                start = f"{name}:" if worst[0].pairs is None else f"{self._changed(name, changed)};"
                yield _Fault(name, f"{start} {worst[0].clause}", *worst)
        yield from self._over_limit(name, name, changed, limit)

    def _of_geometry(self, name: str) -> Iterator[_Fault]:
        changes, target, extent = self.changes, self.versions.target, self.versions.before.extent
        self.versions.keep_share(CHANGED, self._share(len(changes.reshaped)))
        is_judged = self._note(name, changes.reshaped)
        if extent is None:
            return
        scale, least = (
            LayerScale(target.layer.crs, extent),
            setting_of(target, "identity", IdentityLimit).moved_m,
        )
        self.moved = changes.reshaped[scale.lengths(*changes.shifts) > scale.least_move(least)]
        if not is_judged:
            return
        told = _MOVES if self.versions.has_blocked("identity") else ()
        symptoms = (one for one in shape_symptoms(changes, scale, least) if one.kind not in told)
        limit = self.setting.limit_of(name)
        if worst := self._worst(symptoms, "", limit):
            start = (
                f"{self._changed('the geometry', changes.reshaped)};"
                if len(changes.reshaped)
                else "features:"
            )
            yield _Fault(None, f"{start} {worst[0].clause}", *worst)
        yield from self._over_limit(None, "the geometry", changes.reshaped, limit)

    def _worst(
        self, symptoms: Iterable[Symptom], key: str, limit: float | None = None
    ) -> tuple[Symptom, Severity] | None:
        """Return the first symptom that blocks, or else the first that warns."""
        warning = None
        for symptom in symptoms:
            self.versions.keep_share(symptom.kind, self._share(symptom.count), key)
            severity = None if self._is_allowed(symptom) else self._severity(symptom, key, limit)
            if severity is Severity.ERROR:
                return symptom, severity
            if severity and not warning:
                warning = symptom, severity
        return warning

    def _severity(self, symptom: Symptom, key: str, limit: float | None) -> Severity | None:
        """Weigh a symptom against the layer's habits. None means that it is ordinary here."""
        habits, share, certainty = self.versions.habits, self._share(symptom.count), symptom.certainty
        if habits.is_usual(symptom.kind, share, key):
            return None
        if certainty in (Certainty.CERTAIN, Certainty.SLIGHT):
            return Severity.ERROR if certainty is Certainty.CERTAIN else Severity.WARNING
        # A contract that says how much a column may change has said that so much is no surprise.
        if limit is not None:
            return None
        if habits.has_precedent(symptom.kind, share, key, lately=certainty is Certainty.LIKELY):
            return None
        is_live = habits.is_usual(CHANGED, share, key) or habits.has_precedent(
            CHANGED, share, key, lately=True
        )
        if is_live and symptom.pairs is not None:
            return Severity.WARNING
        return Severity.ERROR if certainty is Certainty.LIKELY or habits.are_known else Severity.WARNING

    def _is_allowed(self, symptom: Symptom) -> bool:
        """Return whether the contract allows the symptom under the key of a rule about the same thing."""
        if symptom.kind == "emptied":
            other: Limit = setting_of(self.versions.target, "nulls", Limit)
        elif symptom.kind in ("moved", "shifted", "replaced"):
            other = setting_of(self.versions.target, "identity", IdentityLimit)
        else:
            return False
        is_advice = other.severity not in (None, Severity.ERROR, self.setting.severity)
        return other.is_off or is_advice or self._share(symptom.count) <= other.share(0)

    def _over_limit(
        self, column: str | None, name: str, pairs: Ints, limit: float | None
    ) -> Iterator[_Fault]:
        if limit is not None and len(pairs) > limit * self.changes.paired + 1e-9:
            share = percent(len(pairs) / self.changes.paired)
            sentence = f"{self._changed(name, pairs)}, which is {share}; the contract allows {percent(limit)}"
            yield _Fault(column, sentence, Symptom(_OVER_LIMIT, sentence, len(pairs), pairs), Severity.ERROR)

    def _share(self, count: int) -> float:
        return count / max(self.changes.old.count, count)

    def _changed(self, name: str, pairs: Ints) -> str:
        return f"{name} changed in {len(pairs):,} of {self.changes.paired:,} features"
