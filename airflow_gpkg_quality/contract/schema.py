"""The contract's JSON Schema, for editors. It knows every key; only loading knows every bad value."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from airflow_gpkg_quality.contract.model import Contract, contract_model, extension_names
from airflow_gpkg_quality.contract.setting import Section, as_list
from airflow_gpkg_quality.contract.waivers import WaivedFinding

_VARIABLE = {"type": "string", "pattern": r"\$\{\w+\}"}
_SHORTHAND = {"type": ["string", "number", "boolean", "array"]}


class _AsWritten(GenerateJsonSchema):
    """Pydantic describes the values after our validators, and people write the ones before."""

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        full, model = super().model_schema(schema), schema["cls"]
        for key, described in full.get("properties", {}).items():
            full["properties"][key] = {"anyOf": [_without_defaults(described), _VARIABLE]}
        if issubclass(model, WaivedFinding):
            full["properties"]["id"] = full["properties"]["ids"]
        # Another contract may supply what is missing.
        full.pop("required", None)
        full.pop("title", None)
        if issubclass(model, Contract):
            return full
        if any("from_shorthand" in vars(base) for base in model.__mro__ if base is not Section):
            return {"anyOf": [full, _SHORTHAND, {"type": "null"}]}
        return {"anyOf": [full, {"type": "null"}]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        if schema["function"]["function"] is as_list:
            return {"anyOf": [inner, inner["items"]]}
        return inner if inner.get("type") == "object" else {"anyOf": [inner, {"type": ["string", "number"]}]}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # As written, one value and a list of several can look alike.
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def normalize_name(self, name: str) -> str:
        # The names of generic models hold the addresses of functions, which differ from run to run.
        names: dict[str, str] = self.__dict__.setdefault("_short_names", {})
        return names.setdefault(name, f"Setting{len(names)}") if "[" in name else super().normalize_name(name)


def _without_defaults(described: JsonSchemaValue) -> JsonSchemaValue:
    return {key: value for key, value in described.items() if key != "default"}


def contract_schema() -> dict[str, Any]:
    """The schema, with the keys of every installed extension."""
    schema = contract_model(extension_names()).model_json_schema(schema_generator=_AsWritten)
    schema["properties"] |= {
        "extends": {"type": ["string", "array"], "items": {"type": "string"}},
        "variables": {"type": "object"},
    }
    return {"$schema": _AsWritten.schema_dialect, "title": "GeoPackage quality contract"} | schema
