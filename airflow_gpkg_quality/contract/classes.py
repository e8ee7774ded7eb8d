"""Layer classes: named choices of topology rules and their severities."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from airflow_gpkg_quality.contract.network import Names, Outlets
from airflow_gpkg_quality.contract.setting import Section, Switch, one_of
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.findings import Severity

DEFAULT_TOLERANCE_M = 0.01
NEAR_MISS_M = 1.0
# These compare coordinates exactly.
WITHOUT_TOLERANCE = ("self_intersections", "duplicate_vertices")
_WITH_TOLERANCE = ("slivers", "overlaps", "gaps", "mismatched_edges", "short_lines")
_OF_NETWORKS = (
    *("shared_stretches", "self_overlaps", "crossings", "unsplit_junctions", "near_misses", "dangles"),
    *("islands", "pseudo_nodes", "link_ends", "unused_nodes", "cycles", "uphill", "sinks"),
)
# The options that only one rule takes.
OWN_OPTIONS = {"columns": "pseudo_nodes", "start": "uphill", "end": "uphill", "outlets": "sinks"}

_ON_OR_OFF = ("true", "false", "yes", "no", "on", "off")

RuleName = Annotated[str, one_of(*WITHOUT_TOLERANCE, *_WITH_TOLERANCE, *_OF_NETWORKS)]
Tolerance = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class TopologySetting(Switch):
    """`true`, `false`, a severity, or the usual options and a tolerance of the rule's own."""

    tolerance_m: Tolerance | None = None
    # Two lines make a pseudo node only if they agree in these columns.
    columns: Names = ()
    # The columns that hold a line's heights in metres, in place of Z.
    start: str | None = None
    end: str | None = None
    outlets: Outlets | None = None

    @model_validator(mode="after")
    def _require_both_ends(self) -> Self:
        if bool(self.start) != bool(self.end):
            raise ValueError("give both start and end, or neither to use Z")
        return self

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, str) and written.strip().lower() not in _ON_OR_OFF:
            if written.strip().lstrip(".")[:1].isdigit():
                raise ValueError(f"say what {written} is: write {{tolerance_m: ...}} or {{max_count: ...}}")
            return {"severity": written}
        return {} if written is None else super().from_shorthand(written)

    def over(self, inherited: TopologySetting | None) -> TopologySetting:
        """The setting with the options that it states, and the others as inherited."""
        if inherited is None or inherited.is_off:
            return self
        stated = {name: getattr(self, name) for name in self.model_fields_set}
        if "mostly" in stated or "max_count" in stated:
            stated = {"mostly": None, "max_count": None, **stated}
        return inherited.model_copy(update=stated)


def _refuse_repeats(written: Any) -> Any:
    if isinstance(written, dict) and len({str(name).strip().casefold() for name in written}) < len(written):
        raise ValueError("a rule is named twice: names do not differ by letter case")
    return {} if written is None else written


def _refuse_unused_options(rules: dict[str, TopologySetting]) -> dict[str, TopologySetting]:
    for name in WITHOUT_TOLERANCE:
        if name in rules and rules[name].tolerance_m:
            raise ValueError(f"{name} compares coordinates exactly, and takes no tolerance_m")
    for name, setting in rules.items():
        for option, owner in OWN_OPTIONS.items():
            if getattr(setting, option) and name != owner:
                raise ValueError(f"{option} is an option of {owner}, and not of {name}")
    return rules


TopologySettings = Annotated[
    dict[RuleName, TopologySetting],
    BeforeValidator(_refuse_repeats),
    AfterValidator(_refuse_unused_options),
]


class Omission(Section):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    date: datetime.date


class LayerClass(Section):
    description: str | None = None
    based_on: str | None = None
    tolerance_m: Tolerance | None = None
    rules: TopologySettings = {}
    left_out: dict[RuleName, Omission] = {}

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> Self:
        for name, setting in self.rules.items():
            if setting.is_off:
                raise ValueError(f"to do without {name}, put it under left_out, with a reason and a date")
            if name in self.left_out:
                raise ValueError(f"{name} is under both rules and left_out")
        if not (self.rules or self.based_on):
            raise ValueError("a class needs rules, or another class to be based_on")
        return self


_ANY_POLYGONS = dict.fromkeys(("self_intersections", "slivers", "duplicate_vertices"))
# A severity of None is the rule's usual one.
SHIPPED: dict[str, dict[str, Severity | None]] = {
    "partition": {**_ANY_POLYGONS, "overlaps": None, "gaps": None, "mismatched_edges": None},
    "footprints": {**_ANY_POLYGONS, "overlaps": Severity.WARNING},
    "network": {
        **dict.fromkeys(("self_intersections", "duplicate_vertices", "shared_stretches", "crossings")),
        **dict.fromkeys(("unsplit_junctions", "near_misses", "islands", "pseudo_nodes")),
        "dangles": Severity.RECORD,
    },
    "points": {"duplicate_vertices": None},
}


class TopologyRules(NamedTuple):
    """The topology rules that apply to a layer, with those that were left out switched off."""

    rules: dict[str, TopologySetting]
    tolerance_m: float = DEFAULT_TOLERANCE_M
    # The shipped class that they derive from.
    base: str | None = None

    def changed(self, rules: Mapping[str, TopologySetting], tolerance_m: float | None) -> TopologyRules:
        changes = {name: setting.over(self.rules.get(name)) for name, setting in rules.items()}
        return TopologyRules(
            self.rules | changes, self.tolerance_m if tolerance_m is None else tolerance_m, self.base
        )


def resolve(name: str, classes: Mapping[str, LayerClass]) -> TopologyRules:
    """A shipped class or one of `classes`, in any letter case. Raises `ValueError`."""
    own = {key.casefold(): definition for key, definition in classes.items()}
    lineage: dict[str, LayerClass] = {}
    base: str | None = name
    while base is not None and (base := base.strip().casefold()) not in SHIPPED:
        if base in lineage:
            raise ValueError(f"the class {base!r} is based on itself")
        if base not in own:
            raise ValueError(f"the class {base!r} is not known; {suggest(base, [*SHIPPED, *classes])}")
        lineage[base] = own[base]
        base = own[base].based_on
    shipped = SHIPPED[base] if base else {}
    choice = TopologyRules(
        {rule: TopologySetting.model_construct(severity=level) for rule, level in shipped.items()}, base=base
    )
    for key, definition in reversed(lineage.items()):
        omitted = {
            rule: TopologySetting.model_construct(
                value=False, reason=f"left out of the class {key} on {omission.date}: {omission.reason}"
            )
            for rule, omission in definition.left_out.items()
        }
        choice = choice.changed(definition.rules | omitted, definition.tolerance_m)
    return choice
