"""What a contract can say about the names of layers and columns."""

from __future__ import annotations

from typing import Any, ClassVar

from airflow_gpkg_quality.contract.merging import copied
from airflow_gpkg_quality.contract.policy import LayerChoice
from airflow_gpkg_quality.contract.ranges import CountRange
from airflow_gpkg_quality.contract.setting import Options, Setting
from airflow_gpkg_quality.contract.sql import Pattern


class NamePattern(Setting[Pattern]):
    about_rows: ClassVar[bool] = False


class NameLength(Setting[CountRange]):
    about_rows: ClassVar[bool] = False


class NameRules(LayerChoice):
    """The rules on names. A bare value is short for `{pattern: ...}`, and options apply to both rules."""

    pattern: NamePattern | None = None
    length: NameLength | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if not isinstance(written, dict):
            return {"pattern": written}
        options = {key: value for key, value in written.items() if key in Options.model_fields}
        rules = copied(written, without=frozenset({"value", *options}))
        if "value" in written:
            rules.setdefault("pattern", written["value"])
        for key in {"pattern", "length"} & rules.keys() if options else ():
            rules[key] = options | (rules[key] if isinstance(rules[key], dict) else {"value": rules[key]})
        return rules
