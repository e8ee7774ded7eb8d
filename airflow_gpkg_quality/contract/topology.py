"""What a contract can say about topology."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import InitErrorDetails

from airflow_gpkg_quality.contract.classes import (
    SHIPPED,
    LayerClass,
    Tolerance,
    TopologyRules,
    TopologySetting,
    TopologySettings,
    resolve,
)
from airflow_gpkg_quality.contract.network import Z_TOLERANCE_M, Nodes
from airflow_gpkg_quality.contract.setting import Section


class TopologyLayerKeys(Section):
    """The keys of a layer that choose its topology rules."""

    layer_class: str | None = Field(default=None, alias="class")
    tolerance_m: Tolerance | None = None
    topology: TopologySettings = {}
    # Lines that differ in this column, or by more than this in Z, pass over each other.
    level_column: str | None = None
    z_tolerance_m: Tolerance = Z_TOLERANCE_M
    nodes: Nodes | None = None

    def topology_rules(self, classes: Mapping[str, LayerClass]) -> TopologyRules:
        """The topology rules of the layer's class, as changed by the layer's own keys."""
        inherited = TopologyRules({}) if self.layer_class is None else resolve(self.layer_class, classes)
        if self.nodes:
            of_nodes = dict.fromkeys(("link_ends", "unused_nodes"), TopologySetting.model_construct())
            inherited = inherited._replace(rules=of_nodes | inherited.rules)
        return inherited.changed(self.topology, self.tolerance_m)


class TopologyKeys(Section):
    """The layer classes that a contract defines."""

    classes: dict[str, LayerClass] = {}

    @field_validator("classes", mode="before")
    @classmethod
    def _refuse_clashes(cls, written: Any) -> Any:
        if isinstance(written, str):
            raise ValueError(f"to use the classes of another file, write extends: {written}")
        taken = set(SHIPPED)
        for name in written if isinstance(written, dict) else ():
            if str(name).casefold() in taken:
                raise ValueError(f"the name {name!r} is taken; choose another, and write based_on: {name}")
            taken.add(str(name).casefold())
        return written

    @model_validator(mode="after")
    def _refuse_unknown_classes(self) -> Self:
        uses: dict[tuple[str | int, ...], str | None] = {
            ("classes", name, "based_on"): name for name in self.classes
        }
        entries = enumerate(getattr(self, "every_layer", ()))
        uses |= {("every_layer", position, "class"): keys.layer_class for position, keys in entries}
        uses |= {
            ("layers", name, "class"): keys.layer_class for name, keys in getattr(self, "layers", {}).items()
        }
        for path, name in uses.items():
            try:
                if name is not None:
                    resolve(name, self.classes)
            except ValueError as error:
                # With a path of its own, the error gets the line that names the class.
                problem = InitErrorDetails(type="value_error", loc=path, input=name, ctx={"error": error})
                raise ValidationError.from_exception_data("Contract", [problem]) from None
        return self
