"""From two measurements to a verdict on the step between them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from airflow_gpkg_quality.brackets.ids import IDS_RULE, lost_ids
from airflow_gpkg_quality.brackets.matching import changes
from airflow_gpkg_quality.brackets.measurement import Measurement
from airflow_gpkg_quality.errors import UsageError, suggest
from airflow_gpkg_quality.findings import Finding, Findings, Severity
from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.results import Example, Record, Report, Status
from airflow_gpkg_quality.rules.topology.rules import BY_NAME

# By rule, such as `gaps`, `topology.gaps` or `relation.NAME`. A rule that is not named has a margin of 0.
Margin = int | Mapping[str, int]


@dataclass(frozen=True)
class Allowance:
    """What a step may do without being blamed."""

    # New and grown findings. The count cannot rise by more than there are of these.
    margin: Margin = 0
    # A tighter limit for the rise, if there is one.
    rise_margin: Margin | None = None
    # How far the step may move an edge.
    nudge_m: float = 0

    def __post_init__(self) -> None:
        for name, margin in {"margin": self.margin, "rise_margin": self.rise_margin or 0}.items():
            for rule in margin if isinstance(margin, Mapping) else ():
                short = str(rule).removeprefix("topology.")
                if short not in BY_NAME and not short.startswith(("relation.", "count.")):
                    raise UsageError(f"{name}: {rule!r} is not a topology rule; {suggest(short, BY_NAME)}")
            for count in margin.values() if isinstance(margin, Mapping) else [margin]:
                if type(count) is not int or count < 0:
                    raise UsageError(f"{name} is a number of findings, 0 or more, and not {count!r}")
        if not 0 <= self.nudge_m < float("inf"):
            raise UsageError(f"nudge_m is a distance in metres, 0 or more, and not {self.nudge_m!r}")

    def limits(self, rule: str) -> tuple[int, int]:
        """The rule's limit on new and grown findings, and its limit on the rise in their count."""

        def limit(margin: Margin) -> int:
            if isinstance(margin, Mapping):
                return margin.get(rule, margin.get(rule.removeprefix("topology."), 0))
            return margin

        return limit(self.margin), limit(self.margin if self.rise_margin is None else self.rise_margin)


def blame(step: str, before: Measurement, after: Measurement, allowance: Allowance) -> Report:
    """The report of the file after the step, in which a rule fails only if the step is to blame.

    Its counts are still those of the whole file. Its findings are the new and the grown ones.
    """
    records, findings = [], {}
    for record in after.report.results:
        if record.rule == IDS_RULE and not record.blocks:
            continue
        earlier = _counterpart(record, before.report)
        if record.level == "topology" and record.count is not None:
            record, findings[record.key] = _judged(step, earlier, record, before, after, allowance)
        elif earlier and earlier.count is not None and not record.blocks:
            message = (
                f"it was measured before step {step}, and after it was {record.message}; "
                "if the step renames the layer, give layer= and layer_after="
            )
            record = record.model_copy(
                update={"status": Status.ERRORED, "severity": Severity.ERROR, "message": message}
            )
        records.append(record)
    for record, lost in () if after.report.blocking else lost_ids(step, before.ids, after.ids):
        records.append(record)
        findings[record.key] = lost
    blamed = {key: found for key, found in findings.items() if found}
    return after.report.model_copy(update={"results": tuple(records), "findings": blamed})


def _counterpart(record: Record, before: Report) -> Record | None:
    """The same rule's record from before the step. A layer measured alone may have been renamed."""
    same_rule = [one for one in before.results if one.rule == record.rule and one.level == "topology"]
    alone = len(same_rule) == 1
    name = (record.layer or "").casefold()
    return next((one for one in same_rule if alone or (one.layer or "").casefold() == name), None)


def _crs(report: Report, record: Record | None) -> Crs:
    layer = report.manifest.layers.get((record and record.layer) or "")
    return Crs(layer.crs, layer.crs_wkt) if layer else Crs()


def _judged(
    step: str,
    earlier: Record | None,
    record: Record,
    before: Measurement,
    after: Measurement,
    allowance: Allowance,
) -> tuple[Record, Findings]:
    old, now = before.places.get(earlier.key, []) if earlier else [], after.places.get(record.key, [])
    crs = _crs(before.report, earlier), _crs(after.report, record)
    harmless_m = float(str(record.details["tolerance_m"])) if "narrower" in record.details else 0
    found = changes(old, now, *crs, allowance.nudge_m, harmless_m)
    kinds = dict.fromkeys(found.new, "new") | dict.fromkeys(found.grown, "grown")
    blamed: dict[str, list[Finding]] = {"new": [], "grown": []}
    for position, finding in enumerate(after.report.findings.get(record.key, ())):
        if position in kinds and finding.waiver is None:
            kind = kinds[position]
            blamed[kind].append(finding._replace(message=f"{kind}: {finding.message}"))
    new, grown = len(blamed["new"]), len(blamed["grown"])
    # Neither the pieces of an old defect nor a new one that is waived are held against the step.
    rise = len(now) - len(old) - found.pieces - (len(found.new) - new)
    margin, rise_margin = allowance.limits(record.rule)
    count_before = earlier.count if earlier else None
    family, _, name = record.rule.partition(".")
    noun = name.replace("_", " ") if family == "topology" else "findings"
    message = (
        f"{'no layer' if count_before is None else f'{count_before:,}'} before step {step} and "
        f"{record.count:,} {noun} after: "
        f"{new:,} new, {grown:,} grown, {found.gone:,} gone"
    )
    if new + grown > margin:
        message += f"; the margin is {margin:,}"
    elif rise > rise_margin:
        message += f"; a rise of {rise:,}, whose margin is {rise_margin:,}"
    findings = Findings([*blamed["new"], *blamed["grown"]])
    features = [finding for finding in findings.first if finding.fid is not None]
    facts = {
        "step": step,
        "before": count_before,
        "new": new,
        "grown": grown,
        "gone": found.gone,
        "rise": rise,
    }
    limits = {"margin": margin, "rise_margin": rise_margin, "nudge_m": allowance.nudge_m}
    update = {
        "status": Status.FAILED if new + grown > margin or rise > rise_margin else Status.PASSED,
        "message": message,
        "expectation": f"step {step} makes {f'at most {margin:,}' if margin else 'no'} new or grown findings",
        "fids": tuple(finding.fid for finding in features),
        "ids": tuple(finding.id for finding in features) if record.ids else (),
        "examples": tuple(Example.model_validate(finding._asdict()) for finding in findings.first),
        "mostly": None,
        "max_count": None,
        "details": {**record.details, **facts, **limits},
    }
    return record.model_copy(update=update), findings
