"""A contract that is built rule by rule from a specification, and the list of what had to be left out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from airflow_gpkg_quality.contract.loading import escape_variables, load_contract
from airflow_gpkg_quality.drafting.entries import Entry, comment_lines
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.text import log_safe

Keys = dict[str, Any]
_LONGEST_VALUE = 80


def as_names(written: Any) -> list[str]:
    """Return a list of names, which a specification may write as one name."""
    return [str(name) for name in (written if isinstance(written, list) else [written])]


def as_values(written: list[Any]) -> list[Any]:
    """Return the values of a code list, whose entries may be mappings with a `value` and a label."""
    values = (one.get("value") if isinstance(one, dict) else one for one in written)
    return [value for value in values if value is not None]


def sql_literals(values: Iterable[object]) -> str:
    """Write values as SQL texts, with commas between them."""
    return ", ".join("'" + str(value).replace("'", "''") + "'" for value in values)


@dataclass
class Translation:
    """The contract so far. Readers take each key that they translate out of the specification's mappings."""

    top: Keys = field(default_factory=dict)
    layers: dict[str, Table] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    _unused_keys: dict[str, None] = field(default_factory=dict)

    def table(self, name: object) -> Table:
        return self.layers.setdefault(str(name), Table(self, str(name)))

    def leave_out(self, subject: str, what: str) -> None:
        self.left_out.append(f"{subject}: {what}")

    def note_unused(self, rest: Mapping[str, Any]) -> None:
        """Note the keys that a reader did not take, most of which describe the data and state no rule."""
        self._unused_keys |= dict.fromkeys(key for key, value in rest.items() if value)

    def not_carried_over(self) -> list[str]:
        unused = [f"keys that were not read: {', '.join(self._unused_keys)}"] if self._unused_keys else []
        return [*dict.fromkeys(self.left_out), *unused]

    def as_yaml(self, heading: str) -> str:
        lines = comment_lines(heading)
        if missing := self.not_carried_over():
            lines += ["#", "# Not carried over:"]
        for sentence in missing:
            first, *more = comment_lines(sentence)
            lines += [f"# - {first[2:]}", *(f"#   {line[2:]}" for line in more)]
        document = self.top | {"layers": {name: table.keys for name, table in self.layers.items()}}
        return escape_variables("\n".join([*lines, *_entry(document).lines()])) + "\n"


@dataclass
class Table:
    """One layer of a `Translation`. A rule that no contract could hold is listed as left out."""

    translation: Translation
    name: str
    keys: Keys = field(default_factory=dict)
    # The specification's name for the geometry, which is no column to a contract.
    geometry_column: str | None = None

    def leave_out(self, what: str, column: str | None = None) -> None:
        self.translation.leave_out(f"{self.name}.{column}" if column else self.name, what)

    def leave_out_each(self, rest: Mapping[str, Any], column: str | None = None) -> None:
        for key, value in rest.items():
            self.leave_out(f"{key} {_shown(value)}", column)

    def column(self, name: str) -> Keys:
        keys: Keys = self.keys.setdefault("columns", {}).setdefault(name, {})
        return keys

    def set(self, *path: str, value: Any) -> None:
        """Set the key at `path` under the layer, unless the value is None."""
        if value is not None and self._is_valid(path, value):
            section = self.keys
            for key in path[:-1]:
                section = section.setdefault(key, {})
            section[path[-1]] = value

    def add_named(self, section: str, name: str, setting: Any) -> None:
        """Add an SQL rule or a reference, under a name that no other has."""
        free, number = name, 1
        while free in self.keys.get(section, {}):
            free = f"{name}_{(number := number + 1)}"
        self.set(section, free, value=setting)

    def add_rule(self, column: str, key: str, value: Any, **options: Any) -> None:
        """State a rule on a column, beside any of the same kind that it already has."""
        setting = {"value": value, **options} if options else value
        if column == self.geometry_column:
            if key in ("required", "unique"):
                self.set("geometry", "present" if key == "required" else key, value=setting)
            else:
                self.leave_out(f"{key}, which a geometry cannot have", column)
        elif self._is_valid(("columns", column, key), setting):
            keys = self.column(column)
            if keys.setdefault(key, setting) != setting:
                is_repeated = isinstance(keys[key], list) and all(isinstance(one, dict) for one in keys[key])
                settings = [*(keys[key] if is_repeated else [keys[key]]), setting]
                keys[key] = [one if isinstance(one, dict) else {"value": one} for one in settings]

    def add_limits(self, column: str, constraints: Keys) -> None:
        """Take the lengths and bounds out of `constraints`, which names them as JSON Schema does."""
        lengths = [constraints.pop(key, None) for key in ("minLength", "maxLength")]
        if lengths != [None, None]:
            self.add_rule(column, "length", lengths)
        (lowest, above), (highest, below) = _bound(constraints, "minimum"), _bound(constraints, "maximum")
        if (lowest, highest) != (None, None):
            excluded = "both" if above and below else "min" if above else "max" if below else None
            self.add_rule(column, "range", [lowest, highest], **({"exclusive": excluded} if excluded else {}))

    def add_unique(self, columns: Sequence[str], **options: Any) -> None:
        if len(columns) == 1:
            self.add_rule(columns[0], "unique", True, **options)
        elif (key := {"value": [*columns], **options} if options else [*columns]) not in self._unique_keys:
            self.set("unique", value=[*self._unique_keys, key])

    def add_primary_key(self, columns: Sequence[str]) -> None:
        if columns:
            self.set("id_column", value=columns[0] if len(columns) == 1 else [*columns])
            self.add_unique(columns)
        for column in columns:
            self.add_rule(column, "required", True)

    def add_reference(self, layer: str, pairs: Iterable[tuple[str, str]]) -> None:
        """Require each row's key to exist in `layer`. `pairs` has our columns, each with that layer's."""
        key = dict(pairs)
        self.add_named("references", "_".join(key), {"to": {"layer": layer}, "key": key})

    @property
    def _unique_keys(self) -> list[Any]:
        return list(self.keys.get("unique", ()))

    def _is_valid(self, path: Sequence[str], value: Any) -> bool:
        alone = value
        for key in reversed(path):
            alone = {key: alone}
        try:
            load_contract({"layers": {self.name: _escaped(alone)}})
        except ContractError as error:
            cause = re.sub(r"^.*?: layers\..*?: ", "", str(error).partition("\n")[0], count=1)
            self.leave_out(f"{path[-1]} {_shown(value)}: {cause}", path[1] if len(path) == 3 else None)
            return False
        return True


def _bound(constraints: Keys, key: str) -> tuple[Any, bool]:
    """Take the minimum or maximum out of `constraints`, and return it and whether it is itself excluded."""
    included, exclusive_key = constraints.pop(key, None), f"exclusive{key.title()}"
    # In the older form, the exclusive key says only whether the other key's bound is excluded.
    if isinstance(constraints.get(exclusive_key), bool):
        return included, constraints.pop(exclusive_key) and included is not None
    if included is None and constraints.get(exclusive_key) is not None:
        return constraints.pop(exclusive_key), True
    return included, False


def _shown(value: Any) -> str:
    return log_safe(repr(value), _LONGEST_VALUE)


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(one) for key, one in value.items()}
    if isinstance(value, list):
        return [*map(_escaped, value)]
    return escape_variables(value) if isinstance(value, str) else value


def _entry(value: Any, depth: int = 0) -> Entry:
    """Lay a mapping out with a line for each key, down to a column's rules or the options of a query."""
    if isinstance(value, dict) and value and depth < 5:
        return Entry(children={key: _entry(one, depth + 1) for key, one in value.items()})
    return Entry(value)
