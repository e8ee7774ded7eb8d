"""The table of organisations, and which of them a row means."""

from __future__ import annotations

import re
import unicodedata

from airflow_gpkg_quality.contract.csv_table import Row, read_table
from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.storage import Address

# By the plain names of the table's columns.
Organisation = dict[str, str]


class Organisations:
    def __init__(self, address: Address | None) -> None:
        self._address = address
        self._by_name: dict[str, Organisation] = {}
        self._by_group: dict[str, list[Organisation]] = {}
        for row in read_table(address, ["organisation"]) if address else ():
            self._add(row)

    def _add(self, row: Row) -> None:
        if not (name := _current_name(row["organisation"])):
            return
        organisation = {column: cell for column, cell in row.cells.items() if column}
        if row["entity"]:
            organisation["entity"] = _entity(row)
        if name in self._by_name:
            is_renamed = self._by_name[name]["organisation"].casefold() != row["organisation"].casefold()
            if self._by_name[name] != organisation and not is_renamed:
                raise row.refusal(f"{row['organisation']!r} is listed twice, with different values")
            return
        self._by_name[name] = organisation
        for group in {row["dataset"].casefold(), row["prefix"].casefold(), name.partition(":")[0]}:
            self._by_group.setdefault(group, []).append(organisation)

    def meant_by(self, row: Row) -> list[Organisation]:
        """Each name is an organisation's, or else a dataset or prefix that stands for all of its own."""
        found: dict[str, Organisation] = {}
        for written in names_in(row["organisations"]):
            name = _current_name(written)
            if self._address is None:
                raise row.refusal("it names organisations, so the contract must name their table")
            if name not in self._by_name and name not in self._by_group:
                known = (one["organisation"] for one in self._by_name.values())
                raise row.refusal(
                    f"{written[:80]!r} is not in {self._address}; {suggest(written[:80], known)}"
                )
            group = [self._by_name[name]] if name in self._by_name else self._by_group[name]
            found |= {one["organisation"]: one for one in group}
        return list(found.values())


def _current_name(written: str) -> str:
    """The platform renamed the prefix `local-authority-eng`, and still takes the old one for the new."""
    return re.sub(r"^local-authority-eng\b", "local-authority", written.casefold())


def _entity(row: Row) -> str:
    """A spreadsheet may show 600001 as 600,001, 600001.00 or 6.00001E+05. As 6.0E+05 it has lost digits."""
    written = unicodedata.normalize("NFKC", row["entity"])
    if whole := re.fullmatch(r"([0-9]{1,3}(?:[,\s'][0-9]{3})+|[0-9]+)(?:[.,]00?)?", written):
        return re.sub(r"\D", "", whole[1]).lstrip("0") or "0"
    power = re.fullmatch(r"([1-9])[.,]([0-9]+)[eE]\+?([0-9]{1,2})", written)
    if power and len(power[2]) == int(power[3]):
        return power[1] + power[2]
    raise row.refusal(f"its entity, {written[:80]!r}, is not a whole number with all of its digits")


def names_in(cell: str) -> list[str]:
    return [name for part in re.split(r"[;,\n]", cell) if (name := part.strip())]
