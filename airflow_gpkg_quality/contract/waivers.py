"""Findings that are known and accepted."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    StringConstraints,
    ValidationInfo,
    model_validator,
)

from airflow_gpkg_quality.contract.document import Sequence, read_document
from airflow_gpkg_quality.contract.files import beside, folder_of
from airflow_gpkg_quality.contract.setting import Section, as_list
from airflow_gpkg_quality.contract.variables import filled

FORMAT = 1
# In place of a value, a shape or a message: whatever the finding holds.
ANY = "*"

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def parse_day(written: object) -> datetime.date:
    if isinstance(written, datetime.date):
        return written
    # A year that comes first is followed by the month everywhere. 01/02/2030 is two different days.
    if parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", str(written).strip()):
        return datetime.date(*map(int, parts.groups()))
    raise ValueError(f"{str(written)!r} is not a date written as 2030-12-31")


def _box(box: tuple[float, ...]) -> tuple[float, ...]:
    if len(box) != 4 or box[0] > box[2] or box[1] > box[3]:
        raise ValueError("write it as [min x, min y, max x, max y]")
    return box


Day = Annotated[datetime.date, BeforeValidator(parse_day)]


class WaivedFinding(Section):
    """One finding: what names it, and how bad it was when it was accepted."""

    ids: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    at: tuple[FiniteFloat, FiniteFloat] | None = None
    # A digest of the other columns, for a row that has neither an id nor a place.
    row: str | None = None
    size: Annotated[FiniteFloat, Field(ge=0)] | None = None
    within: Annotated[tuple[FiniteFloat, ...], AfterValidator(_box)] | None = None
    # The area that a defect may not leave, as `waivers/outlines.py` writes it.
    outline: str | None = None
    value: str | None = None
    shape: str | None = None
    # Sums over the edges of `shape`, which know it again after a re-export has changed its last digits.
    sums: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    found: str | None = None
    # A digest of what `found` cuts short or leaves out.
    unshown: str | None = None

    @classmethod
    def from_shorthand(cls, written: Any) -> Any:
        if isinstance(written, dict) and "id" in written and "ids" not in written:
            written = {"ids" if key == "id" else key: value for key, value in written.items()}
        if isinstance(written, dict) and ("fid" in written or "fids" in written):
            raise ValueError("fids change from one export to the next; name the finding by ids or at")
        return written

    @property
    def is_named(self) -> bool:
        return bool(self.ids or self.at or self.row or self.found is not None)


class Waiver(WaivedFinding):
    """The reason for accepting one finding of a rule, or each of a list."""

    rule: Text
    layer: str | None = None
    column: str | None = None
    reason: Text
    # The last day on which it holds, in UTC.
    expires: Day | None = None
    findings: tuple[WaivedFinding, ...] = ()

    @model_validator(mode="after")
    def _name_findings(self) -> Self:
        if self.findings and self.model_fields_set & WaivedFinding.model_fields.keys():
            raise ValueError("name one finding here, or several under findings, and not both")
        if not all(subject.is_named for subject in self.subjects):
            raise ValueError(
                "a waiver names each finding by its ids, by a place (at: [x, y]) or, if it is about no "
                "feature, by what was found; gpkg-quality waive drafts them"
            )
        return self

    @property
    def subjects(self) -> tuple[WaivedFinding, ...]:
        return self.findings or (self,)

    def holds_at(self, now: datetime.datetime) -> bool:
        return self.expires is None or now.astimezone(datetime.UTC).date() <= self.expires


class _HasWaivers(Section):
    waivers: Annotated[tuple[Waiver, ...], BeforeValidator(as_list)] = Field(
        default=(), description="Waivers, or the names of files that hold them."
    )

    @model_validator(mode="before")
    @classmethod
    def _read_named_files(cls, written: Any, info: ValidationInfo) -> Any:
        if not isinstance(written, dict) or "waivers" not in written:
            return written
        entries, places = Sequence(), getattr(written["waivers"], "places", {})
        place_of_key = getattr(written, "places", {}).get("waivers", "")
        for index, entry in enumerate(as_list(written["waivers"] or [])):  # type: ignore[arg-type, var-annotated]
            place = places.get(index, place_of_key)
            for waiver, line in _read(entry, place, info) if isinstance(entry, str) else [(entry, place)]:
                entries.places[len(entries)] = line
                entries.append(waiver)
        # In the document itself, so that an error gives the line in the waivers' own file.
        written["waivers"] = entries
        return written


def _read(name: str, place: str, info: ValidationInfo) -> Iterator[tuple[Any, Any]]:
    """The waivers in a file, each with its line. The name is relative to the file in which it is written."""
    context = info.context or {}
    address = beside(folder_of(place, context.get("folder")), name)
    context.get("read", []).append(address)
    document = filled(read_document(address), {}, str(address))
    if str(document.get("format", FORMAT)) != str(FORMAT):
        raise ValueError(f"{address} is of format {document['format']}, which needs a later version")
    entries = document.get("waivers") or Sequence()
    if document.keys() - {"format"} != {"waivers"} or not isinstance(entries, Sequence):
        raise ValueError(f"{address} must hold a list under the key waivers, and nothing else")
    return zip(entries, entries.places.values(), strict=True)


class WaiverLayerKeys(_HasWaivers):
    """The waivers of one layer."""

    @model_validator(mode="after")
    def _refuse_other_layers(self) -> Self:
        if any(waiver.layer for waiver in self.waivers):
            raise ValueError("a waiver that names its layer belongs under waivers at the top of the contract")
        return self


class WaiverKeys(_HasWaivers):
    """The waivers at the top of a contract."""

    def all_waivers(self) -> Iterator[Waiver]:
        """The contract's waivers, and those of its layers with their `layer` filled in."""
        yield from self.waivers
        for name, layer in getattr(self, "layers", {}).items():
            yield from (waiver.model_copy(update={"layer": name}) for waiver in layer.waivers)
