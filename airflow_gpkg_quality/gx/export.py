"""A contract as GX suites, one for each layer, with a list of what GX cannot be asked."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import great_expectations as gx

from airflow_gpkg_quality.contract.classes import OWN_OPTIONS, WITHOUT_TOLERANCE, TopologySetting
from airflow_gpkg_quality.contract.columns import ColumnContract
from airflow_gpkg_quality.contract.loading import ContractSource, load_contract
from airflow_gpkg_quality.contract.model import Contract, named
from airflow_gpkg_quality.contract.network import Z_TOLERANCE_M
from airflow_gpkg_quality.contract.ranges import parse_number, resolve_instant
from airflow_gpkg_quality.contract.setting import Options, Section, Switch
from airflow_gpkg_quality.errors import UsageError, suggest
from airflow_gpkg_quality.findings import Severity
from airflow_gpkg_quality.geopackage.values import parse_instant
from airflow_gpkg_quality.gx.cells import GEOMETRY
from airflow_gpkg_quality.gx.results import looks_like_html
from airflow_gpkg_quality.results import record_key
from airflow_gpkg_quality.rules.column.allowed import TRUTHS
from airflow_gpkg_quality.rules.topology.network.rules import NetworkRule
from airflow_gpkg_quality.rules.topology.rules import BY_NAME
from airflow_gpkg_quality.storage import safe_name

ALWAYS_LEFT_OUT = (
    "the rules that run by default on the file, its catalogue, declared types, blob headers, "
    "spatial indexes and drift: GX sees only a layer's rows"
)
_NO_COUNTERPART = "GX has no counterpart"
_NOT_RULES = {"name", "version", "description", "steward", "layers", "classes", "id_column", "change_column"}
_IN_GX = {Severity.ERROR: "critical", Severity.WARNING: "warning", Severity.RECORD: "info"}
_ON = Switch.model_construct()


def _other_keys(section: Section, exported: set[str]) -> Iterator[str]:
    """The keys that a section states and that are not exported, also those of extensions."""
    for key, field in type(section).model_fields.items():
        value = getattr(section, key)
        stated = key in section.model_fields_set and value and not getattr(value, "is_off", False)
        if stated and key not in exported | _NOT_RULES:
            name = field.alias or key
            yield from (f"{name}.{entry}" for entry in value) if isinstance(value, dict) else [name]


def left_out_of_file(contract: Contract) -> list[str]:
    return [f"{key}: {_NO_COUNTERPART}" for key in _other_keys(contract, set())]


class LayerSuite:
    """The suite for one layer of a prepared contract."""

    def __init__(self, contract: Contract, layer: str) -> None:
        self.contract, self.layer, self.keys = contract, layer, contract.layer(layer)
        name = f"{layer}_v{contract.version}"
        # The name becomes a file's, and GX takes a dot in it for a folder.
        self.name = name.replace(".", "_") if re.fullmatch(r"[\w-]+_v[\w.-]+", name) else safe_name(name)
        self.expectations: list[dict[str, Any]] = []
        self.left_out: list[str] = []
        self._layer()
        for column, keys in self.keys.columns.items():
            self._column(column, keys)
        if self.keys.expects_geometry or self.keys.crs or self.keys.topology:
            self._geometry()
            self._topology()
        else:
            self._leave_out("geometry.*", None, "the contract does not say that the layer has geometry")
        self._own_expectations()

    def json(self) -> str:
        """The same contract always gives the same text, whatever the time and the version of GX."""
        suite = {
            "name": self.name,
            "id": self._id(""),
            "expectations": self.expectations,
            "meta": {"contract": self.contract.title, "layer": self.layer, "left_out": self.left_out},
            "notes": self.keys.description,
        }
        return json.dumps(suite, indent=2, sort_keys=True) + "\n"

    def _id(self, key: str) -> str:
        """A Checkpoint refuses a stored suite that has no ids."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"gpkg-quality {self.name} {key}"))

    def _leave_out(self, rule: str, column: str | None, why: str) -> None:
        self.left_out.append(f"{record_key(rule, self.layer, column)}: {why}")

    def _add(
        self,
        rule: str,
        options: Options | None,
        kind: str,
        kwargs: dict[str, Any],
        column: str | None = None,
        usual: Severity = Severity.ERROR,
    ) -> None:
        if options is None or options.is_off:
            return None
        if looks_like_html(column):
            return self._leave_out(rule, column, "Data Docs would take this column's name for HTML")
        if options.where:
            return self._leave_out(rule, column, "its where is SQL, which GX cannot run on a frame")
        counts_rows = (
            kind.startswith(("expect_column_value", "expect_column_geometries")) or rule[:3] == "gx."
        )
        if options.max_count and counts_rows:
            return self._leave_out(rule, column, "GX allows a share of rows (mostly), but no max_count")
        if options.mostly is not None and counts_rows:
            kwargs = {**kwargs, "mostly": options.mostly}
        meta = {"rule": rule} | ({"reason": options.reason} if options.reason else {})
        key, severity = record_key(rule, self.layer, column), _IN_GX[options.severity or usual]
        self.expectations.append(
            {"type": kind, "kwargs": kwargs, "meta": meta, "severity": severity, "id": self._id(key)}
        )
        return None

    def _layer(self) -> None:
        keys = self.keys
        if keys.crs and isinstance(keys.crs.value, tuple):
            self._leave_out("layer.crs", None, "its expectation takes one CRS, and not a list")
        elif keys.crs:
            self._add("layer.crs", keys.crs, "expect_table_crs_to_be", {"crs": keys.crs.value})
        if count := keys.feature_count:
            self._add(
                "layer.feature_count", count, "expect_table_row_count_to_be_between", _ends(count.value)
            )
        for column in dict.fromkeys(filter(None, [*keys.key_columns, keys.change_column])):
            if named(keys.columns, column) is None:
                self._add("column.present", _ON, "expect_column_to_exist", {"column": column}, column)
        exported = {"crs", "feature_count", "geometry_type", "columns", "geometry", "expectations"}
        for key in _other_keys(keys, exported | {"required", "layer_class", "tolerance_m", "topology"}):
            self._leave_out(key, None, _NO_COUNTERPART)

    def _column(self, column: str, keys: ColumnContract) -> None:
        def add(rule: str, options: Options | None, ending: str, **kwargs: Any) -> None:
            self._add(
                f"column.{rule}", options, f"expect_column_{ending}", {"column": column, **kwargs}, column
            )

        repeated = [key for key, setting in keys if isinstance(setting, tuple)]
        for key in repeated:
            self._leave_out(f"column.{key}", column, "it is a list of rules, which a where tells apart")
        once: Any = keys.model_copy(update=dict.fromkeys(repeated))
        kind = once.type.kind_for(None) if once.type else None
        add("present", once.present or _ON, "to_exist")
        add("required", once.required, "values_to_not_be_null")
        add("unique", once.unique, "values_to_be_unique")
        if once.range and (obstacle := _obstacle_to_range(once.range.value)):
            self._leave_out("column.range", column, obstacle)
        elif once.range:
            excluded = once.range.excluded_ends
            strict = {
                name: True for name, on in zip(("strict_min", "strict_max"), excluded, strict=True) if on
            }
            add("range", once.range, "values_to_be_between", **_ends(once.range.value, excluded), **strict)
        if once.length and kind in (None, "text"):
            add("length", once.length, "value_lengths_to_be_between", **_ends(once.length.value))
        elif once.length:
            self._leave_out("column.length", column, "GX measures only text")
        if once.pattern and kind in ("date", "datetime", "boolean"):
            self._leave_out("column.pattern", column, f"a frame does not hold a {kind} as it is stored")
        elif once.pattern:
            add("pattern", once.pattern, "values_to_match_regex", regex=once.pattern.value)
        if once.allowed and once.allowed.is_from_layer:
            self._leave_out("column.allowed", column, "its list is in another layer")
        elif once.allowed and kind != "text" and any(map(parse_instant, once.allowed.value)):
            self._leave_out("column.allowed", column, "GX does not compare dates in a set by meaning")
        elif once.allowed:
            add("allowed", once.allowed, "values_to_be_in_set", value_set=_meanings(once.allowed.value, kind))
        for key in _other_keys(
            once, {"present", "required", "unique", "range", "length", "pattern", "allowed"}
        ):
            self._leave_out(f"column.{key}", column, _NO_COUNTERPART)

    def _geometry(self) -> None:
        keys, allowed = self.keys.geometry, self.keys.geometry_type

        def add(rule: str, options: Options | None, ending: str, **kwargs: Any) -> None:
            usual = Severity.WARNING if options is _ON and rule in ("present", "unique") else Severity.ERROR
            # As in the engine, a blob that does not decode is counted once.
            kwargs |= {"column": GEOMETRY} | ({} if rule == "readable" else {"ignore_unreadable": True})
            self._add(
                f"geometry.{rule}", options, f"expect_column_geometries_to_{ending}", kwargs, None, usual
            )

        by_default = ("readable", "present", "valid", "unique")
        for rule in by_default:
            add(rule, getattr(keys, rule) or _ON, f"be_{rule}")
        if allowed:
            add("type", keys.type or allowed, "be_of_type", geometry_type=list(allowed.value))
        if keys.dimensions:
            add("dimensions", keys.dimensions, "have_dimensions", dimensions=keys.dimensions.value)
        if keys.extent:
            add("extent", keys.extent, "be_within_extent", extent=list(keys.extent.value))
        if keys.precision:
            add("precision", keys.precision, "have_precision", decimals=keys.precision.value)
        for key in _other_keys(
            keys, {*by_default, "dimensions", "extent", "precision", "type" if allowed else ""}
        ):
            self._leave_out(f"geometry.{key}", None, _NO_COUNTERPART)

    def _topology(self) -> None:
        choice = self.keys.topology_rules(self.contract.classes)
        for rule, setting in sorted(choice.rules.items()):
            if setting.mostly and not setting.is_off:
                self._leave_out(f"topology.{rule}", None, "GX bounds the count (max_count), but no share")
                continue
            if not setting.is_off and self._needs_more_than_shapes(rule, setting):
                self._leave_out(f"topology.{rule}", None, "the expectation takes only shapes and a tolerance")
                continue
            kwargs = {"rule": rule, "max_value": setting.max_count or 0, "ignore_unreadable": True}
            if rule not in WITHOUT_TOLERANCE:
                kwargs["tolerance_m"] = (
                    choice.tolerance_m if setting.tolerance_m is None else setting.tolerance_m
                )
            kind = "expect_table_topology_count_to_be_between"
            self._add(f"topology.{rule}", setting, kind, kwargs, None, BY_NAME[rule].default_severity)

    def _needs_more_than_shapes(self, rule: str, setting: TopologySetting) -> bool:
        has_levels = self.keys.level_column or self.keys.z_tolerance_m != Z_TOLERANCE_M
        return bool(
            rule in ("link_ends", "unused_nodes", "uphill")
            or (rule == "near_misses" and setting.tolerance_m is not None)
            or any(getattr(setting, option) for option in OWN_OPTIONS)
            or (has_levels and rule != "dangles" and issubclass(BY_NAME[rule], NetworkRule))
        )

    def _own_expectations(self) -> None:
        for entry in getattr(self.keys, "expectations", ()):
            kwargs = {name: _filled(value, entry.parameters) for name, value in entry.kwargs.items()}
            kwargs.pop("severity", None)
            self._add(entry._rule_id, entry, str(entry.type), kwargs, entry.column)


def _filled(value: Any, parameters: dict[str, Any]) -> Any:
    """The value with its `$PARAMETER` filled in. An expression, such as `now()`, is left to GX."""
    return parameters.get(value.get("$PARAMETER", ""), value) if isinstance(value, dict) else value


def _obstacle_to_range(ends: tuple[Any, Any]) -> str | None:
    for end in ends:
        if isinstance(end, str) and not parse_instant(end):
            return f"{end} moves, and a suite stays as it is"
        if isinstance(end, int) and abs(end) > 2**53:
            return f"GX would round {end} to a float"
    return None


def _ends(ends: tuple[Any, Any], excluded: tuple[bool, bool] = (False, False)) -> dict[str, Any]:
    now = datetime.now(UTC)
    return {
        name: resolve_instant(end, now, upper=(name == "max_value") != is_excluded).isoformat()
        if isinstance(end, str)
        else end
        for name, end, is_excluded in zip(("min_value", "max_value"), ends, excluded, strict=True)
        if end is not None
    }


def _meanings(spellings: tuple[str, ...], kind: str | None) -> list[Any]:
    """The allowed values as a frame holds them. Without a type, `7` matches the text and the number."""
    numbers = [TRUTHS.get(text.lower(), parse_number(text)) for text in spellings if kind != "text"]
    texts = spellings if kind in (None, "text") else ()
    return list(dict.fromkeys([*texts, *(number for number in numbers if number is not None)]))


def contract_suite(contract: ContractSource, layer: str, variables: dict[str, Any] | None = None) -> Any:
    """One layer's `ExpectationSuite`. Its `meta["left_out"]` lists the rules that it lacks."""
    loaded = load_contract(contract, variables).prepared()
    name = named({name: name for name in loaded.layers}, layer)
    if name is None:
        raise UsageError(f"the contract has no layer {layer!r}; {suggest(layer, loaded.layers)}")
    return gx.ExpectationSuite(**json.loads(LayerSuite(loaded, name).json()))
