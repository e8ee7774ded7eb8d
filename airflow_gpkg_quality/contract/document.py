"""YAML to plain containers that remember where each entry was written.

Unquoted scalars stay text, so `no`, `007` and `1.10` keep their spelling until a field says what they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import ContractError, GpkgQualityError
from airflow_gpkg_quality.storage import Address

_NULLS = ("", "~", "null", "Null", "NULL")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d*)?([eE][-+]?\d+)?|[-+]?\.\d+")
NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")
# A line with one in its indentation, or on either side of a key's colon.
_PASTED_SPACE = re.compile(
    r"[ -]*~|(?:[^#]*\{(?:[^#'\"]*,)?)?[^#:'\"]*(?:~ *:(?:\s|$)|:~|: +~\s*$)".replace(
        "~", NO_BREAK_SPACE.pattern
    )
)
_LINE_SEARCHED = 300


class Unquoted(str):
    """A scalar that was written without quotes."""


class Mapping(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str | int, str] = {}


class Sequence(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str | int, str] = {}


def parse(text: bytes, source: str) -> Any:
    if len(text) > limits.LARGEST_CONTRACT_BYTES:
        raise ContractError(f"{source} is larger than the limit of {limits.LARGEST_CONTRACT_BYTES:,} bytes")
    builder = _Builder(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), source)
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{error.problem} {error.context or ''}".strip()
        if "escape" in problem:
            problem += "; write a pattern in single quotes"
        elif any(row.lstrip().startswith(b"```") for row in text.splitlines()[line - 1 : line]):
            problem = "it is a Markdown code fence; take it out"
        elif any(row.lstrip(b" ").startswith(b"\t") for row in text.splitlines()[line - 1 : line]):
            problem = "it is indented with a tab; use spaces"
        raise ContractError(f"{source}, line {line}: this is not valid YAML: {problem}") from error
    except yaml.YAMLError as error:
        raise ContractError(
            f"{source} is not UTF-8 text; save it as UTF-8 ({str(error).splitlines()[0]})"
        ) from error
    finally:
        # Such a space is the cause of whatever else went wrong, and cannot be seen in an editor.
        _refuse_pasted_spaces(text, source, builder.lines_of_text)


def _refuse_pasted_spaces(text: bytes, source: str, lines_of_text: set[int]) -> None:
    for number, row in enumerate(() if text.isascii() else text.splitlines()):
        line = row.decode("utf-8-sig", errors="ignore")
        if (
            number not in lines_of_text
            and NO_BREAK_SPACE.search(line)
            and (found := _PASTED_SPACE.match(line[:_LINE_SEARCHED]))
        ):
            words = found[0].rpartition("{")[2].rpartition(",")[2].replace(":", " ").strip().lstrip("- ")
            raise ContractError(
                f"{source}, line {number + 1}: there is a no-break space (U+00A0) "
                f"{f'after the key {words[:80]!r}' if words else 'in the indentation'}; "
                "replace it with a plain space"
            )


def typed(value: Any) -> Any:
    """The value with its unquoted numbers and booleans converted, for where no field gives a type."""
    if isinstance(value, dict):
        return {str(key): typed(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [typed(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return {"true": True, "false": False}.get(value.lower(), str(value))


def place_of(document: Any, path: tuple[str | int, ...]) -> tuple[str | None, str]:
    """The file and line of the deepest entry on `path` that was written, and its dotted name."""
    place, names = None, []
    for step in path:
        if (isinstance(document, dict) and step in document) or (
            isinstance(document, list) and isinstance(step, int) and step < len(document)
        ):
            place = getattr(document, "places", {}).get(step, place)
            document = document[step]  # type: ignore[index]
            names.append(str(step))
    return place, ".".join(names)


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self.events, self.source = events, source
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0
        # The lines that continue a quoted or block scalar, in which any character may stand.
        self.lines_of_text: set[int] = set()

    def place(self, event: Any) -> str:
        return f"{self.source}, line {event.start_mark.line + 1}"

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (document := self.value(event, 0)) is not None:
                if documents:
                    raise ContractError(
                        f"{self.place(event)}: a second YAML document starts here; keep to one"
                    )
                documents.append(document)
        return documents[0] if documents else None

    def value(self, event: Any, depth: int) -> Any:
        before = self.values
        self.values += 1
        if depth > limits.DEEPEST_CONTRACT:
            raise ContractError(f"{self.place(event)}: nested more than {limits.DEEPEST_CONTRACT} deep")
        value: Any
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise ContractError(
                    f"{self.place(event)}: *{event.anchor} refers to no earlier &{event.anchor}"
                )
            value, size = self.anchors[event.anchor]
            self.values += size
        elif isinstance(event, yaml.ScalarEvent):
            if event.style and event.start_mark and (end := event.end_mark):
                self.lines_of_text.update(range(event.start_mark.line + 1, end.line + bool(end.column)))
            unquoted = not event.style and event.tag is None
            value = event.value if not unquoted else None if event.value in _NULLS else Unquoted(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Sequence()
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.places[len(value)] = self.place(item)
                value.append(self.value(item, depth + 1))
        else:
            value = self.mapping(depth)
        if self.values > limits.LARGEST_CONTRACT_VALUES:
            raise ContractError(f"{self.place(event)}: more than {limits.LARGEST_CONTRACT_VALUES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self.anchors[event.anchor] = value, self.values - before
        return value

    def mapping(self, depth: int) -> Mapping:
        mapping, merged = Mapping(), []
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise ContractError(
                    f"{self.place(event)}: a key must be a name; is a value missing its quotes?"
                )
            key, value = event.value, self.value(next(self.events), depth + 1)
            if key in mapping:
                first = mapping.places[key].rpartition(", ")[2]
                raise ContractError(f"{self.place(event)}: {key!r} is repeated; it is also on {first}")
            sources = value if isinstance(value, list) else [value]
            if key == "<<" and not event.style and all(isinstance(source, Mapping) for source in sources):
                merged += sources
            else:
                mapping[key], mapping.places[key] = value, self.place(event)
        for source in merged:
            for key in source:
                if key not in mapping:
                    mapping[key], mapping.places[key] = source[key], source.places[key]
        return mapping


def read_document(address: Address) -> Mapping:
    """The YAML file at `address`, which must hold a mapping. Raises `ContractError`."""
    try:
        with address.local_file() as path, path.open("rb") as file:
            text = file.read(limits.LARGEST_CONTRACT_BYTES + 1)
    except (OSError, GpkgQualityError) as error:
        raise ContractError(
            f"cannot read the contract {address}: {getattr(error, 'strerror', error)}"
        ) from error
    document = parse(text, str(address))
    if not isinstance(document, Mapping):
        raise ContractError(
            f"{address} is {'empty' if document is None else 'not a mapping of keys to values'}"
        )
    return document
