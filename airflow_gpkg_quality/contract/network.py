"""What a contract can say about a network's nodes and outlets."""

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from airflow_gpkg_quality.contract.relations import Text
from airflow_gpkg_quality.contract.setting import Condition, Section, as_list

# Lines whose heights differ by more than this pass over each other.
Z_TOLERANCE_M = 0.1

Names = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


class Nodes(Section):
    """The layer that holds a network's nodes, and the columns by which links name them."""

    layer: Text
    # The nodes' own column of ids.
    column: Text
    # The links' columns.
    start: Text
    end: Text


class Outlets(Section):
    """Where the flow may leave a network. A bare list is `ids`."""

    # Of nodes if the layer has `nodes`, and otherwise of the links that end at an outlet.
    ids: Names = ()
    # A layer of points.
    layer: Text | None = None
    # Chooses among those points or, without `layer`, among the links.
    where: Condition | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        return written if isinstance(written, dict) else {"ids": written}

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.ids or self.layer or self.where):
            raise ValueError("give ids, a layer of points or a where")
        return self
