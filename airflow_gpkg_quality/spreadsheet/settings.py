"""What a contract says under a layer's `spreadsheet`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr

from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.relations import OtherLayer, Text
from airflow_gpkg_quality.python_rules.functions import file_in
from airflow_gpkg_quality.storage import Address


class Spreadsheet(NamesFiles):
    """Rules in digital-land's `expect.csv` format. A bare name is the file of rules."""

    rules: Text
    organisations: Text | None = None
    # As the rows' `datasets` name it. By default the layer's name.
    dataset: Text | None = None
    boundaries: OtherLayer | None = None
    active_entities: OtherLayer | None = None
    # Each is `file.py:function` or `package.module:function`, and runs as the user who checks.
    operations: dict[str, str] = {}
    log: Annotated[str, BeforeValidator(str), Field(min_length=1)] = "log"
    day_first: bool | None = None
    plan_timetable: OtherLayer | None = None

    # The `Sheet` of its rows, once the contract is prepared.
    _sheet: Any = PrivateAttr(default=None)

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        return {"rules": written} if isinstance(written, str) else written

    @property
    def is_logged(self) -> bool:
        return self.log.lower() not in ("false", "no", "off")

    def files(self) -> Iterator[tuple[str, Address]]:
        yield "rules", self.address("rules")
        if self.organisations:
            yield "organisations", self.address("organisations")
        for file in filter(None, map(file_in, self.operations.values())):
            yield "operations", self.address("operations", file)
