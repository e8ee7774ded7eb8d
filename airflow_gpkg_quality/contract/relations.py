"""Rules that look beyond one layer: at another layer, or at the files beside it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BeforeValidator,
    Field,
    model_validator,
)

from airflow_gpkg_quality.contract.files import NamesFiles
from airflow_gpkg_quality.contract.geometry import CrsText
from airflow_gpkg_quality.contract.ranges import CountRange
from airflow_gpkg_quality.contract.setting import Condition, Options, Repeatable, Section, Switch, one_of
from airflow_gpkg_quality.storage import Address

RELATIONS = ("within", "intersects", "avoids", "covered_by", "covers", "inside", "contains")
Text = Annotated[str, Field(min_length=1)]
Metres = Annotated[float, Field(ge=0, le=1_000_000)]


class OtherLayer(NamesFiles):
    """A layer of the delivery or, with `file`, of another GeoPackage. A bare name is a layer."""

    layer: Text | None = None
    file: Text | None = None
    column: Text | None = None
    where: Condition | None = None
    # What its CRS must be or, if the file defines none, is taken to be.
    crs: CrsText | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, str):
            return {"file" if written.lower().endswith((".gpkg", ".zip")) else "layer": written}
        return written

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.layer or self.file):
            raise ValueError("give a layer, a file or both")
        return self

    def files(self) -> Iterator[tuple[str, Address]]:
        if self.file:
            yield "reference", self.address("file")

    def __str__(self) -> str:
        name = " of ".join(filter(None, (self.layer, self.file)))
        return f"{name} where {self.where}" if self.where else name


def _key_columns(written: object) -> object:
    names = [written] if isinstance(written, str) else written
    return {name: name for name in map(str, names)} if isinstance(names, list) else written


# Our columns, each with the other layer's that must equal it. A list names columns that both have.
KeyPairs = Annotated[dict[str, str], BeforeValidator(_key_columns, dict[str, str] | list[str])]


class ReferenceSetting(Options):
    to: OtherLayer
    # Without it, the entry is named after our column.
    key: KeyPairs = {}

    @model_validator(mode="after")
    def _names_columns_once(self) -> Self:
        if self.key and self.to.column:
            raise ValueError("with key, leave column out: write key: {our_column: their_column}")
        return self

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        return {"to": written} if isinstance(written, str) else written


class AttachmentSetting(Switch):
    # Under the delivery's folder.
    folder: Text | None = None
    # Between the paths of a cell that holds several.
    separator: Text | None = None
    # Whether the files go into the published zip.
    publish: bool = False


Part = Annotated[str, one_of("boundary", "ends")]


class RelatedLayer(OtherLayer):
    """The other layer of a relation, or else the boundaries of its polygons or the ends of its lines."""

    part: Part | None = None


class RelationSetting(Options):
    within: RelatedLayer | None = None
    intersects: RelatedLayer | None = None
    avoids: RelatedLayer | None = None
    covered_by: RelatedLayer | None = None
    covers: RelatedLayer | None = None
    inside: RelatedLayer | None = None
    contains: RelatedLayer | None = None
    # What stands for each of our features.
    part: Part | None = None
    # With `avoids`, how our lines may meet theirs.
    allow: Annotated[str, one_of("crossing", "touching", "end_to_end")] | None = None
    # With `inside` and `contains`, how many of their features.
    count: CountRange | None = None
    key: KeyPairs = {}
    merge: bool = False
    tolerance_m: Metres | None = None
    clearance_m: Metres | None = None

    @property
    def relation(self) -> str:
        return next(name for name in RELATIONS if getattr(self, name))

    @property
    def other(self) -> RelatedLayer:
        other: RelatedLayer = getattr(self, self.relation)
        return other

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if sum(getattr(self, name) is not None for name in RELATIONS) != 1:
            raise ValueError(f"give exactly one of {', '.join(RELATIONS)}")
        if self.clearance_m is not None and (not self.avoids or self.tolerance_m is not None):
            raise ValueError("clearance_m goes with avoids, in place of tolerance_m")
        if self.merge and not self.within:
            raise ValueError("merge goes with within")
        if self.allow and (not self.avoids or self.clearance_m is not None):
            raise ValueError("allow goes with avoids, and not with clearance_m")
        if self.count and not (self.inside or self.contains):
            raise ValueError("count goes with inside and contains")
        self._refuse_unused_parts()
        if self.other.column:
            raise ValueError("to match features by a column, write key: {our_column: their_column}")
        return self

    def _refuse_unused_parts(self) -> None:
        if self.covered_by or self.covers:
            return
        # The part that each side may have.
        ours = "boundary" if self.allow else "ends" if self.inside else None
        theirs = "boundary" if self.allow else "ends" if self.contains else None
        for part, usable in ((self.part, ours), (self.other.part, theirs)):
            if part not in (None, usable):
                raise ValueError(f"part: {part} does not go with {self.relation} there; use covered_by")


class CountSetting(Options):
    inside: OtherLayer
    expected: CountRange | None = None
    # The boundaries' column that holds each one's own number.
    expected_column: Text | None = None
    each: bool = False
    by: Annotated[str, one_of("centroid", "within", "intersects")] = "centroid"
    tolerance_m: Metres | None = None

    # As for a relation: the key that names the other layer, and that layer.
    relation: ClassVar[str] = "inside"

    @property
    def other(self) -> OtherLayer:
        return self.inside

    @property
    def is_for_each(self) -> bool:
        return self.each or self.expected_column is not None

    @model_validator(mode="after")
    def _one_expectation(self) -> Self:
        if (self.expected is None) == (self.expected_column is None):
            raise ValueError("give either expected or expected_column")
        if not self.is_for_each and (self.mostly or self.max_count):
            raise ValueError(
                "mostly and max_count count boundaries, so they need each or expected_column; "
                "to let one number vary, write expected: [lowest, highest]"
            )
        return self


class RelationLayerKeys(Section):
    """The keys of a layer that relate it to other layers and files."""

    references: dict[str, Repeatable[ReferenceSetting]] = {}
    attachments: dict[str, AttachmentSetting] = {}
    relations: dict[str, RelationSetting] = {}
    counts: dict[str, CountSetting] = {}
