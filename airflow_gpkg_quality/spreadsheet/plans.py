"""digital-land's check of the plans that have reached a stage of their timetable."""

from __future__ import annotations

from collections.abc import Hashable
from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from airflow_gpkg_quality.contract.setting import as_list
from airflow_gpkg_quality.findings import business_id, show
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.rules.relations.keys import keys_of
from airflow_gpkg_quality.spreadsheet.dataset import Dataset
from airflow_gpkg_quality.spreadsheet.outcome import Result


def check_fields_required_after_plan_event(
    dataset: Dataset,
    fields: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)],
    plan_timetable_path: str | None = None,
    plan_event: str = "proposed-plan-consultation-start",
    today: date | None = None,
) -> Result:
    """Find the blank fields of plans whose `plan_event` took place before today.

    `plan_timetable_path` is a file on digital-land's machines, so `Dataset.plan_timetable` replaces it.
    """
    reached = _first_dates(dataset, plan_event, today or dataset.today)
    references = dataset.column("reference")
    due = {row: reached[key] for row, key in enumerate(keys_of(references)) if key in reached}
    cells = {name: dataset.field(name) for name in (*fields, "organisations")}
    blanks = [(row, name) for row in due for name in fields if _is_blank(cells[name][row])]
    blanks.sort(key=lambda blank: (str(references[blank[0]]), blank[1]))
    failures = [
        {
            "organisation": cells["organisations"][row] or "",
            "organisation_entity": dataset.organisation_entities[row],
            "reference": business_id(references[row]),
            "field": name,
            "actual-date": due[row].isoformat(),
        }
        for row, name in blanks
    ]
    details = {"failures": failures, "actual": len(failures), "expected": 0}
    details |= {"fields": fields, "plan_event": plan_event, "plans_past_event": len(due)}
    findings = [
        dataset.finding(row, f"{name} is blank, although {plan_event} was on {due[row]}")
        for row, name in blanks
    ]
    message = f"{len(failures)} missing values found across {len(due)} plans which have passed {plan_event}"
    return Result(not failures, message, details, findings, len(due) * len(fields))


def _first_dates(dataset: Dataset, plan_event: str, today: date) -> dict[Hashable, date]:
    """The day on which each plan first had that event, if it is in the past."""
    first: dict[Hashable, date] = {}
    for plan, event, written in dataset.plan_timetable:
        if event != plan_event or plan is None or _is_blank(written):
            continue
        # The platform allows a year or a month alone.
        text = str(written).strip()
        if (instant := parse_instant(text + "-01-01"[max(len(text) - 4, 0) :])) is None:
            raise CannotJudge(
                f"the actual-date of the plan {show(plan)} is {show(written)}, which is no date"
            )
        if instant.date() < first.get(plan, today):
            first[plan] = instant.date()
    return first


def _is_blank(value: Any) -> bool:
    return value is None or not str(value).strip()
