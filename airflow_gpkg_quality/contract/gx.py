"""The Great Expectations that a contract asks for. GX is imported only if it asks for any."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator
from pydantic_core import InitErrorDetails, to_jsonable_python

from airflow_gpkg_quality.contract.document import parse, place_of, typed
from airflow_gpkg_quality.contract.relations import NamesFiles
from airflow_gpkg_quality.contract.setting import Options, Section, as_list, suggest
from airflow_gpkg_quality.errors import GpkgQualityError
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.storage import Address

GX_SEVERITIES = {"critical": Severity.ERROR, "warning": Severity.WARNING, "info": Severity.RECORD}
PROJECT_FILES = ("great_expectations.yml", "gx/great_expectations.yml")
# These are text even if they look like numbers.
_ALWAYS_TEXT = ("column", "column_A", "column_B", "column_list", "column_set", "regex", "regex_list")


class Mistake(ValueError):
    """What is wrong with an expectation, and the keys that lead to it."""

    def __init__(self, problem: str, *path: str | int) -> None:
        super().__init__(problem)
        self.path = path


def _arguments(written: Any) -> Any:
    if not isinstance(written, dict):
        return {} if written is None else written
    values = {str(key): value if key in _ALWAYS_TEXT else typed(value) for key, value in written.items()}
    # A contract that is written in Python may hold sets, dates and GX's conditions.
    values |= {key: sorted(value, key=repr) for key, value in values.items() if isinstance(value, set)}
    return to_jsonable_python(
        values, fallback=lambda value: value.dict() if hasattr(value, "dict") else str(value)
    )


Arguments = Annotated[dict[str, Any], BeforeValidator(_arguments)]


class ExpectationEntry(Options, NamesFiles):
    """One expectation, or a suite. Once the contract is loaded, a suite has given way to its expectations."""

    type: str | None = None
    kwargs: Arguments = {}
    # Tells apart the records of two expectations of one type on one column.
    name: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    description: str | None = None
    suite: str | None = None
    project: str | None = None
    parameters: Arguments = {}
    # Imported first, because it defines expectations of the user's own.
    module: str | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict) and (
            severity := GX_SEVERITIES.get(str(written.get("severity")).lower())
        ):
            return {**written, "severity": severity}
        return written

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.type) == bool(self.suite):
            raise ValueError("give either the type of an expectation, or a suite")
        if (self.suite and self.kwargs) or (self.type and self.project):
            raise ValueError("kwargs go with a type, and a project goes with a suite")
        return self

    @property
    def column(self) -> str | None:
        column = self.kwargs.get("column")
        return column if isinstance(column, str) and "_geometries_" not in str(self.type) else None

    def build(self) -> Any:
        """GX's own object. Raises `Mistake`."""
        from airflow_gpkg_quality.gx.building import build, import_expectations

        if self.module:
            import_expectations(self.module)
        described = {"description": self.description} if self.description else {}
        return build(str(self.type), self.kwargs | described, self.parameters)

    def expanded(self) -> list[Self]:
        return list(self._from_suite()) if self.suite else [self._checked(of_suite=False)]

    def _checked(self, *, of_suite: bool) -> Self:
        """With GX's `mostly` and `severity` among the options, where the engine looks for them."""
        from airflow_gpkg_quality.gx.needs import judges_rows

        expectation = self.build()
        kwargs = {key: value for key, value in self.kwargs.items() if key not in ("mostly", "severity")}
        severity = self.severity or GX_SEVERITIES[expectation.severity.value]
        changes: dict[str, Any] = {"kwargs": kwargs, "severity": severity}
        allowance = (
            "mostly" if self.mostly is not None else "max_count" if self.max_count is not None else None
        )
        if not judges_rows(expectation):
            if allowance and not of_suite:
                raise Mistake(
                    f"{self.type} passes or fails as a whole, so it takes no {allowance}", allowance
                )
            changes |= {"kwargs": self.kwargs, "mostly": None, "max_count": None}
        elif "mostly" in self.kwargs and allowance and not of_suite:
            raise Mistake(f"give mostly in kwargs or {allowance} beside them, not both", allowance)
        elif not allowance and expectation.mostly < 1:
            changes["mostly"] = expectation.mostly
        return self.model_copy(update=changes)

    def _from_suite(self) -> Iterator[Self]:
        try:
            file = self._suite_file()
            text = file.read_bytes()
            suite = json.loads(text)
            parameters = (suite.get("suite_parameters") or {}) | self.parameters
            entries = [
                {
                    "type": str(one["type"]),
                    "kwargs": dict(one.get("kwargs") or {}, severity=one.get("severity") or "critical"),
                    "description": one.get("description"),
                    "reason": self.reason or (one.get("meta") or {}).get("reason"),
                }
                for one in suite["expectations"]
            ]
        except Mistake:
            raise
        except GpkgQualityError as error:
            raise Mistake(f"the suite cannot be read: {error}", "suite") from None
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise Mistake(f"{self.suite} is not a suite of GX 1.x: {error!r}", "suite") from None
        if not entries:
            raise Mistake(f"{file} has no expectations, so it would pass anything", "suite")
        plain = self.model_copy(update={"suite": None, "project": None, "parameters": parameters})
        for position, entry in enumerate(entries):
            try:
                yield plain.model_copy(update=entry)._checked(of_suite=True)
            except Mistake as mistake:
                place = _place_in_json(text, str(file), ("expectations", position, *mistake.path))
                raise Mistake(f"{place}: {mistake}", "suite") from None

    def _suite_file(self) -> Address:
        """Found without a Data Context, which would write to the project and become GX's current one."""
        name = str(self.suite)
        if self.project is None:
            if not name.lower().endswith(".json"):
                raise Mistake("give the suite's .json file, or its name and its project", "suite")
            return self.address("suite")
        project = self.address("project")
        file = next((project / one for one in PROJECT_FILES if (project / one).exists()), None)
        if file is None:
            raise Mistake(f"{project} is not a GX project: it has no {PROJECT_FILES[0]}", "project")
        from airflow_gpkg_quality.contract.loading import beside

        settings = parse(file.read_bytes(), str(file))
        store = settings["stores"][settings["expectations_store_name"]]["store_backend"]
        folder = beside(file.parent, str(store["base_directory"]).rstrip("/"))
        if not (found := folder / f"{name.replace('.', '/')}.json").exists():
            names = [one.name.removesuffix(".json") for one in folder.glob("*.json")]
            raise Mistake(f"{folder} has no suite {name!r}; {suggest(name, names)}", "suite")
        return found


def _place_in_json(text: bytes, source: str, path: tuple[str | int, ...]) -> str:
    try:
        return place_of(parse(text, source), path)[0] or source
    except GpkgQualityError:  # Nearly all JSON is YAML.
        return source


class GxLayerKeys(Section):
    """The keys of a layer."""

    expectations: Annotated[tuple[ExpectationEntry, ...], BeforeValidator(as_list)] = ()

    @field_validator("expectations")
    @classmethod
    def _expand_suites(cls, entries: tuple[ExpectationEntry, ...]) -> tuple[ExpectationEntry, ...]:
        """A suite's expectations become part of the contract, and so of its hash."""
        expanded, problems = [], []
        for position, entry in enumerate(entries):
            try:
                expanded += entry.expanded()
            except Mistake as mistake:
                path = (position, *mistake.path)
                problems.append(
                    InitErrorDetails(type="value_error", loc=path, input="", ctx={"error": mistake})
                )
        if problems:
            raise ValidationError.from_exception_data("Contract", problems)
        return tuple(expanded)

    def named_expectations(self) -> Iterator[tuple[str, ExpectationEntry]]:
        """Each with its rule id: `gx.TYPE`, then its name if it has one, then a number if that is taken."""
        seen: Counter[tuple[str, str]] = Counter()
        for entry in self.expectations:
            rule = ".".join(filter(None, ["gx", entry.type, entry.name]))
            key = rule.casefold(), (entry.column or "").casefold()
            seen[key] += 1
            yield rule if seen[key] == 1 else f"{rule}#{seen[key]}", entry
