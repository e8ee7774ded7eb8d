"""Set aside the findings that the contract waives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial

from pydantic import JsonValue

from airflow_gpkg_quality.contract.model import Contract
from airflow_gpkg_quality.contract.waivers import WaivedFinding, Waiver
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import SHOWN, Finding, Findings, Severity
from airflow_gpkg_quality.results import Record, record_key
from airflow_gpkg_quality.rules.base import Rule, Sample, Tally, WaivedBy

# By the case-folded key of the record that they are for.
WaiverIndex = dict[str, list[Waiver]]


def _key(waiver: Waiver) -> str:
    return record_key(waiver.rule, waiver.layer, waiver.column)


def waivers_by_record(contract: Contract) -> WaiverIndex:
    index: WaiverIndex = {}
    for waiver in contract.all_waivers():
        index.setdefault(_key(waiver).casefold(), []).append(waiver)
    return index


def apply_waivers(rule: Rule, tally: Tally, waivers: WaiverIndex) -> Findings:
    """Take the waived findings out of `tally`, and return them. Its details tell how the waivers fared.

    A waived gap that has opened to the outside is added to its findings.
    """
    target = rule.target
    own = waivers.get(rule.key.casefold())
    if not own:
        return Findings()
    live = [(waiver, subject) for waiver in own if waiver.holds_at(target.now) for subject in waiver.subjects]
    subjects = [subject for _, subject in live]
    if rule.waived_by is WaivedBy.HOLE and subjects:
        from airflow_gpkg_quality.engine.waivers.openings import opened_gaps

        tolerance = float(str(tally.details["tolerance_m"]))
        if opened := [*opened_gaps(rule, subjects, tally.findings, tolerance)]:
            tally.findings, tally.message = Findings([*tally.findings, *opened]), None
    refused = bool(tally.findings) and (tally.absolute or _is_file_error(rule, tally))
    covered: dict[int, int] = {}
    outgrown: dict[int, str] = {}
    if refused:
        outgrown = dict.fromkeys(range(len(live)), "this fault can never be waived")
    elif live and tally.findings:
        from airflow_gpkg_quality.engine.waivers.fingerprints import fingerprints_of
        from airflow_gpkg_quality.engine.waivers.matching import Matcher

        pairing = Matcher(subjects, target.layer.crs).pair(tally.findings, partial(fingerprints_of, rule))
        covered, outgrown = pairing.covered, pairing.outgrown
    # On some of the rows, a waiver that meets nothing may be meant for one of the others.
    saw_all = target.scope == "full" or rule.shown_by_sample is Sample.IGNORED
    unused = sorted({*range(len(live))} - {*covered.values()} - {*outgrown}) if saw_all else []
    remarks: list[JsonValue] = [
        f"The waiver of {rule.key} {_in_words(subjects[one])} does not apply: {why}."
        for one, why in sorted(outgrown.items())[:SHOWN]
    ]
    remarks += (f"The waiver of {rule.key} {_in_words(subjects[one])} is unused." for one in unused[:SHOWN])
    expiries = [day for one in covered.values() if (day := live[one][0].expires)]
    nearest = min(expiries, default=None)
    tally.details = tally.details | {
        "waivers_expire": nearest.isoformat() if nearest else None,
        "waivers_expiring": expiries.count(nearest) if nearest else 0,
        "waivers_expired": sum(len(one.subjects) for one in own) - len(live),
        "waivers_outgrown": len(outgrown),
        "waivers_unused": len(unused),
        "waiver_notes": remarks,
    }
    if not covered:
        return Findings()
    waived: list[Finding] = []

    def others(findings: Findings) -> Iterator[Finding]:
        for position, finding in enumerate(findings):
            if position in covered:
                waived.append(finding._replace(waiver=live[covered[position]][0].reason))
            else:
                yield finding

    # The rule's own message counted them all.
    tally.findings, tally.message = Findings(others(tally.findings)), None
    return Findings(waived)


def _is_file_error(rule: Rule, tally: Tally) -> bool:
    """Whether the file is damaged or lacks something, in which case not even the warnings are waived."""
    severities = {rule.options.severity, *(one or rule.default_severity for one in tally.findings.severities)}
    return rule.level == "file" and Severity.ERROR in severities


def _in_words(subject: WaivedFinding) -> str:
    if subject.ids:
        return f"for id{'s' * (len(subject.ids) > 1)} {', '.join(subject.ids[:5])}"
    if subject.at:
        return "at ({:.12g}, {:.12g})".format(*subject.at)
    return f"for row {subject.row}" if subject.row else f"for {subject.found!r}"


def lapsed_between(contract: Contract, then: datetime, now: datetime) -> bool:
    """Whether a row that passed `then` might fail `now` without having changed."""
    return any(waiver.holds_at(then) and not waiver.holds_at(now) for waiver in contract.all_waivers())


def waiver_notes(
    index: WaiverIndex, records: list[Record], rules: Iterable[type[Rule]], now: datetime
) -> list[str]:
    """Notes on the waivers that have expired or cover nothing, with the first few of each rule by name."""
    waivers = [waiver for group in index.values() for waiver in group]
    if not waivers:
        return []
    keys = {record.key.casefold(): record.key for record in records}
    # A level that was not asked for has no records, or only those that other rules were skipped for.
    judged = {record.level for record in records if not record.blocks}
    level_of_family = {kind.id.partition(".")[0]: kind.level for kind in rules}
    notes = []
    for waiver in waivers:
        count, key = len(waiver.subjects), _key(waiver)
        which = f"The waiver of {key} " + (
            f"for {count:,} findings" if count > 1 else _in_words(waiver.subjects[0])
        )
        # A misspelt family has no level of its own, and is noted with the geometry rules.
        level = level_of_family.get(waiver.rule.lower().partition(".")[0], "geometry")
        if not waiver.holds_at(now):
            notes.append(f"{which} expired on {waiver.expires} ({waiver.reason}).")
        elif key.casefold() not in keys and level in judged and len(notes) < SHOWN:
            notes.append(f"{which} is unused: no such rule ran; {suggest(key, keys.values())}")
    if len(notes) > SHOWN:
        notes[SHOWN:] = [f"{len(notes) - SHOWN:,} more waivers have expired."]
    for record in records:
        if isinstance(remarks := record.details.get("waiver_notes"), list):
            notes += map(str, remarks)
            idle = sum(int(str(record.details[f"waivers_{kind}"])) for kind in ("outgrown", "unused"))
            if idle > len(remarks):
                notes.append(f"{idle - len(remarks):,} more waivers of {record.key} cover nothing.")
    return notes
