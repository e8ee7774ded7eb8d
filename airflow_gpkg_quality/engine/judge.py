"""Judge what a rule counted against the contract's thresholds, and word its record."""

from __future__ import annotations

import hashlib
import math
import sqlite3
from contextlib import nullcontext
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from airflow_gpkg_quality.engine.plan import Skip
from airflow_gpkg_quality.engine.waivers.applying import WaiverIndex, apply_waivers
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Findings, Severity, feature_name
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.manifest import Scope
from airflow_gpkg_quality.results import Example, Record, Status
from airflow_gpkg_quality.rules.base import NotApplicable, Phase, Rule, Sample, Scan, Tally
from airflow_gpkg_quality.rules.conditions import chooses_a_row
from airflow_gpkg_quality.workers import portable, time_limit

_CONFIDENCE = 0.95
_FINDINGS_IN_A_MESSAGE = 3


@dataclass(frozen=True)
class Judged:
    """A rule's record, with all its findings, the waived ones included."""

    record: Record
    findings: Findings = field(default_factory=Findings)
    # Whether the rule stopped at damaged pages, which is no fault of its own.
    met_damage: bool = False
    attachment: object = None


def evaluate(rule: Rule, scan: Scan, waivers: WaiverIndex) -> Judged:
    """Run a rule and judge its tally. A rule that crashes is recorded as errored, so this never raises."""
    try:
        with time_limit(rule.seconds) if rule.seconds else nullcontext():
            tally = rule.evaluate(scan)
            _require_chosen_rows(rule, scan, tally)
        return _judge(rule, tally, apply_waivers(rule, tally, waivers))
    except NotApplicable as reason:
        return skipped(rule, Skip(str(reason)))
    except Exception as error:
        return errored(rule, error)


def _require_chosen_rows(rule: Rule, scan: Scan, tally: Tally) -> None:
    """A rule whose `where` chooses no row has not passed, unless the number of rows is what it asks for."""
    where = rule.options.where
    if not where or tally.findings or tally.checked > 1 or rule.counts_rows:
        return
    if rule.phase in (Phase.CATALOGUE, Phase.DRIFT, Phase.LAST):
        return
    among = Selection() if rule.shown_by_sample is Sample.IGNORED else scan.selection
    if not chooses_a_row(scan.connection, rule.target.layer, where, among):
        some = "" if among == Selection() else " of those that this check read"
        raise NotApplicable(f"where {where} chooses no row{some}")


def skipped(rule: Rule, skip: Skip) -> Judged:
    details = {"switched_off": True} if rule.options.is_off else {}
    return Judged(_record(rule, Status.SKIPPED, f"not run: {skip.reason}", cause=skip.cause, details=details))


def errored(rule: Rule, error: Exception) -> Judged:
    error = portable(error)
    plain = isinstance(error, GpkgQualityError | sqlite3.Error | ChildProcessError | RuntimeError)
    message = f"could not be checked: {error if plain else repr(error)}"
    record = _record(rule, Status.ERRORED, message, severity=Severity.ERROR)
    return Judged(record, met_damage=type(error) is sqlite3.DatabaseError)


def _judge(rule: Rule, tally: Tally, waived: Findings) -> Judged:
    options = rule.options
    findings, count = tally.findings, len(tally.findings)
    own = [severity or rule.default_severity for severity in findings.severities]
    severity = options.severity or min(own, key=lambda found: found.rank, default=rule.default_severity)
    scope = "full" if rule.shown_by_sample is Sample.IGNORED else rule.target.scope
    allowed = 0 if tally.absolute else _allowance(rule, tally.checked)
    status = _status(rule, tally, allowed, scope)
    estimates = scope == "sampled" and rule.shown_by_sample is Sample.ESTIMATES
    bound = rate_at_most(count, tally.checked) if estimates else None
    message = tally.message or _message(rule, tally)
    if status is Status.INCONCLUSIVE and count and options.mostly:
        message += f"; too near mostly {options.mostly:g} to tell"
    elif count and count <= allowed:
        limit = f"mostly {options.mostly:g}" if options.mostly else f"max_count {allowed:,}"
        message += f"; within {limit}"
    if waived:
        message += f"; {len(waived):,} waived"
    if scope != "full":
        message += "; seen in a sample" if scope == "sampled" else "; seen in the changed rows only"
    if bound is not None:
        message += f", so at most {bound:.2%} of all, with {_CONFIDENCE:.0%} confidence"
    features = [finding for finding in findings.first if finding.fid is not None]
    record = _record(
        rule,
        status,
        message,
        severity=severity,
        count=count,
        checked=tally.checked,
        fids=tuple(finding.fid for finding in features),
        ids=tuple(finding.id for finding in features) if rule.target.id_columns else (),
        examples=tuple(
            Example(**{name: getattr(f, name) for name in Example.model_fields}) for f in findings.first
        ),
        waived=len(waived),
        scope=scope,
        rate_at_most=bound,
        details=tally.details,
    )
    everything = Findings(findings)
    everything.extend(waived)
    return Judged(record, everything, attachment=tally.attachment)


def _status(rule: Rule, tally: Tally, allowed: int, scope: Scope) -> Status:
    count, checked, mostly = len(tally.findings), tally.checked, rule.options.mostly
    estimates = rule.shown_by_sample is Sample.ESTIMATES
    if scope == "sampled" and estimates and count and mostly and not tally.absolute:
        # Chance puts a sample's rate on either side of the layer's, so only the bounds can decide.
        if rate_at_most(checked - count, checked) < mostly:
            return Status.FAILED
        return Status.PASSED if rate_at_most(count, checked) <= 1 - mostly else Status.INCONCLUSIVE
    if count > allowed:
        return Status.FAILED
    # On some of the rows, a count below a limit says nothing of the count on all of them.
    unproven = not estimates or (count and rule.options.max_count)
    return Status.INCONCLUSIVE if scope != "full" and unproven else Status.PASSED


def _allowance(rule: Rule, checked: int) -> int:
    if rule.options.mostly is None:
        return rule.options.max_count or 0
    # In floating point, 1% of 100 rows is a hair more or less than one row.
    return math.floor((1 - Fraction(str(rule.options.mostly))) * checked)


def _message(rule: Rule, tally: Tally) -> str:
    count, first = len(tally.findings), tally.findings.first
    if not count:
        whole = rule.shown_by_sample is Sample.IGNORED and not rule.aggregators
        return "nothing was found" if whole else rule.headline(0, tally.checked)
    if rule.shown_by_sample is Sample.IGNORED and all(finding.fid is None for finding in first):
        more = f"; and {count - _FINDINGS_IN_A_MESSAGE:,} more" if count > _FINDINGS_IN_A_MESSAGE else ""
        return "; ".join(finding.message for finding in first[:_FINDINGS_IN_A_MESSAGE]) + more
    feature = "" if first[0].fid is None else f"{feature_name(first[0].fid, first[0].id)}: "
    return f"{rule.headline(count, tally.checked)}; first: {feature}{first[0].message}"


def _record(rule: Rule, status: Status, message: str, **facts: Any) -> Record:
    options = rule.options
    facts.setdefault("severity", options.severity or rule.default_severity)
    written = options.model_dump_json(exclude={"reason"}, exclude_defaults=True) if rule.stated else None
    return Record(
        rule=rule.name,
        level=rule.level,
        layer=rule.layer_name,
        column=rule.column,
        status=status,
        message=message,
        expectation=rule.expectation,
        mostly=options.mostly,
        max_count=options.max_count,
        where=options.where,
        reason=options.reason,
        settings=written and hashlib.sha256(written.encode()).hexdigest()[:12],
        **facts,
    )


def rate_at_most(count: int, checked: int) -> float:
    """The exact (Clopper-Pearson) one-sided upper bound on a rate."""
    if count >= checked:
        return 1.0
    # Terms further below `count` than this are too small to matter.
    terms = range(max(0, count - 20 - 8 * math.isqrt(count)), count + 1)
    ways = [math.lgamma(checked + 1) - math.lgamma(k + 1) - math.lgamma(checked - k + 1) for k in terms]
    low, high = count / checked, 1.0
    for _ in range(40):
        rate = (low + high) / 2
        hit, miss = math.log(rate), math.log1p(-rate)
        chance = sum(
            math.exp(way + k * hit + (checked - k) * miss) for k, way in zip(terms, ways, strict=True)
        )
        low, high = (rate, high) if chance > 1 - _CONFIDENCE else (low, rate)
    return high
