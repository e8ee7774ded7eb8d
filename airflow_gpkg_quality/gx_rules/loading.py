"""Read the suites that a contract names, and have GX check each expectation."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from airflow_gpkg_quality.contract.document import parse, place_of
from airflow_gpkg_quality.contract.extensions import SettingError
from airflow_gpkg_quality.contract.files import beside
from airflow_gpkg_quality.errors import GpkgQualityError, suggest
from airflow_gpkg_quality.gx.building import build
from airflow_gpkg_quality.gx.needs import judges_rows
from airflow_gpkg_quality.gx.workflow import PROJECT_FILES
from airflow_gpkg_quality.gx_rules.settings import GX_SEVERITIES, ExpectationEntry
from airflow_gpkg_quality.storage import Address


def load_expectations(entries: tuple[ExpectationEntry, ...]) -> tuple[ExpectationEntry, ...]:
    """The entries with each suite replaced by its expectations, which so count towards the contract's hash.

    Each gets its rule id: `gx.TYPE`, then its name if it has one, then a number if that id is taken.
    """
    loaded: list[ExpectationEntry] = []
    errors = []
    for position, entry in enumerate(entries):
        try:
            loaded += _from_suite(entry) if entry.suite else [_checked(entry, of_suite=False)]
        except SettingError as error:
            errors.append(SettingError(str(error), position, *error.path))
    if errors:
        raise ExceptionGroup("bad expectations", errors)
    seen: Counter[tuple[str, str]] = Counter()
    for entry in loaded:
        rule = ".".join(filter(None, ["gx", entry.type, entry.name]))
        key = rule.casefold(), (entry.column or "").casefold()
        seen[key] += 1
        entry._rule_id = rule if seen[key] == 1 else f"{rule}#{seen[key]}"
        entry._expectation = _built(entry)
    return tuple(loaded)


def _built(entry: ExpectationEntry) -> Any:
    described = {"description": entry.description} if entry.description else {}
    return build(str(entry.type), entry.kwargs | described, entry.parameters)


def _checked(entry: ExpectationEntry, *, of_suite: bool) -> ExpectationEntry:
    """The entry with GX's `mostly` and `severity` among its options, where the engine looks for them."""
    if entry.module:
        try:
            import_module(entry.module)
        except Exception as error:
            raise SettingError(
                f"the module {entry.module!r} cannot be imported: {error}", "module"
            ) from error
    expectation = _built(entry)
    kwargs = {key: value for key, value in entry.kwargs.items() if key not in ("mostly", "severity")}
    severity = entry.severity or GX_SEVERITIES[expectation.severity.value]
    changes: dict[str, Any] = {"kwargs": kwargs, "severity": severity}
    allowance = "mostly" if entry.mostly is not None else "max_count" if entry.max_count is not None else None
    if not judges_rows(expectation):
        if allowance and not of_suite:
            raise SettingError(
                f"{entry.type} passes or fails as a whole, so it takes no {allowance}", allowance
            )
        changes |= {"kwargs": entry.kwargs, "mostly": None, "max_count": None}
    elif "mostly" in entry.kwargs and allowance and not of_suite:
        raise SettingError(f"give mostly in kwargs or {allowance} beside them, not both", allowance)
    elif not allowance and expectation.mostly < 1:
        changes["mostly"] = expectation.mostly
    return entry.model_copy(update=changes)


def _from_suite(entry: ExpectationEntry) -> Iterator[ExpectationEntry]:
    try:
        file = _suite_file(entry)
        text = file.read_bytes()
        suite = json.loads(text)
        parameters = (suite.get("suite_parameters") or {}) | entry.parameters
        members = [
            {
                "type": str(one["type"]),
                "kwargs": dict(one.get("kwargs") or {}, severity=one.get("severity") or "critical"),
                "description": one.get("description"),
                "reason": entry.reason or (one.get("meta") or {}).get("reason"),
            }
            for one in suite["expectations"]
        ]
    except SettingError:
        raise
    except GpkgQualityError as error:
        raise SettingError(f"the suite cannot be read: {error}", "suite") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SettingError(f"{entry.suite} is not a suite of GX 1.x: {error!r}", "suite") from None
    if not members:
        raise SettingError(f"{file} has no expectations, so it would pass anything", "suite")
    plain = entry.model_copy(update={"suite": None, "project": None, "parameters": parameters})
    for position, member in enumerate(members):
        try:
            yield _checked(plain.model_copy(update=member), of_suite=True)
        except SettingError as mistake:
            place = _place_in_json(text, str(file), ("expectations", position, *mistake.path))
            raise SettingError(f"{place}: {mistake}", "suite") from None


def _suite_file(entry: ExpectationEntry) -> Address:
    """Find the suite without a Data Context, which would write to the project and become the current one."""
    name = str(entry.suite)
    if entry.project is None:
        if not name.lower().endswith(".json"):
            raise SettingError("give the suite's .json file, or its name and its project", "suite")
        return entry.address("suite")
    project = entry.address("project")
    file = next((project / one for one in PROJECT_FILES if (project / one).exists()), None)
    if file is None:
        raise SettingError(f"{project} is not a GX project: it has no {PROJECT_FILES[0]}", "project")
    settings = parse(file.read_bytes(), str(file))
    store = settings["stores"][settings["expectations_store_name"]]["store_backend"]
    folder = beside(file.parent, str(store["base_directory"]).rstrip("/"))
    if not (found := folder / f"{name.replace('.', '/')}.json").exists():
        names = [one.name.removesuffix(".json") for one in folder.glob("*.json")]
        raise SettingError(f"{folder} has no suite {name!r}; {suggest(name, names)}", "suite")
    return found


def _place_in_json(text: bytes, source: str, path: tuple[str | int, ...]) -> str:
    try:
        return place_of(parse(text, source), path)[0] or source
    except GpkgQualityError:  # Nearly all JSON is YAML.
        return source
