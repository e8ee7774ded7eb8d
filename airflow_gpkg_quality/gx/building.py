"""From an expectation as it is written to one of GX's. Where GX would drop it with a log line, we refuse."""

from __future__ import annotations

import re
from copy import deepcopy
from typing import Any

from great_expectations.compatibility import pydantic
from great_expectations.exceptions.exceptions import ExpectationNotFoundError
from great_expectations.expectations.expectation import Expectation
from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
from great_expectations.expectations.registry import (
    get_expectation_impl,
    list_registered_expectation_implementations,
)

from airflow_gpkg_quality.contract.extensions import SettingError
from airflow_gpkg_quality.errors import suggest

_NEEDS_A_DATABASE = re.compile(r"like_pattern|^unexpected_rows|^expect_query_|other_table$")


def build(kind: str, kwargs: dict[str, Any], parameters: dict[str, Any] | None = None) -> Expectation:
    """GX's expectation of that `kind`, with its `$PARAMETER`s filled in. Raises `SettingError`."""
    try:
        implementation = get_expectation_impl(kind)
    except ExpectationNotFoundError:
        advice = suggest(kind, list_registered_expectation_implementations())
        raise SettingError(f"{kind!r} is not an expectation; {advice}", "type") from None
    if _NEEDS_A_DATABASE.search(kind):
        raise SettingError(
            f"GX runs {kind} only on a database; write it as one of the layer's sql rules", "type"
        )
    known = list(implementation.__fields__)
    for name in kwargs:
        if name not in known:
            raise SettingError(f"{kind} takes no {name!r}; {suggest(name, known)}", "kwargs", name)
        if name in ("min_value", "max_value") and type(kwargs[name]) is int and abs(kwargs[name]) >= 2**53:
            advice = "use the column's range, or write it like 1e18 if it need not be exact"
            raise SettingError(f"GX would round {kwargs[name]} to a float; {advice}", "kwargs", name)
    try:
        configuration = ExpectationConfiguration(type=kind, kwargs=deepcopy(kwargs))
        configuration.process_suite_parameters(parameters or {})
        expectation = configuration.to_domain_obj()
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        problem = f"{name} is missing" if first["type"] == "value_error.missing" else first["msg"]
        raise SettingError(f"{kind}: {problem}", "kwargs", name) from None
    except Exception as error:
        raise SettingError(f"{kind}: {error}", "kwargs") from None
    for name in ("regex", "regex_list"):
        written = getattr(expectation, name, [])
        try:
            for pattern in written if isinstance(written, list) else [written]:
                re.compile(pattern)
        except (re.error, TypeError) as error:
            raise SettingError(f"this is not a regular expression: {error}", "kwargs", name) from None
    return expectation
