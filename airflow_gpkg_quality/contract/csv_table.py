"""A CSV file as spreadsheets save it."""

from __future__ import annotations

import csv
import difflib
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from airflow_gpkg_quality import limits
from airflow_gpkg_quality.errors import ContractError, GpkgQualityError
from airflow_gpkg_quality.storage import Address

_DELIMITERS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 20


class MissingHeader(ContractError):
    """No line near the top of the file names any of the required columns."""


@dataclass(frozen=True)
class Row:
    # Such as "expect.csv, line 3".
    place: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def refusal(self, problem: object) -> ContractError:
        return ContractError(f"{self.place}: {problem}")


def plain_name(written: str) -> str:
    """`Start-Date`, `start date` and `start_date` are one name."""
    return re.sub(r"[\s_-]+", "_", written.strip().casefold()).replace("organization", "organisation")


def read_table(address: Address, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows that are not blank, under a header that has the `required` columns. Names are plain."""
    lines = io.StringIO(_text(address), newline="").readlines()
    start, delimiter, header = _find_header(address, lines, required)
    _refuse_bad_header(f"{address}, line {start + 1}", header, required, optional)
    rows = []
    for place, cells in _records(address, lines, start + 1, delimiter):
        if any(cells[len(header) :]):
            raise ContractError(
                f"{place}: it has more cells than the header; put a cell that holds {delimiter!r} in quotes"
            )
        if any(cells) and list(map(plain_name, cells)) != header:
            rows.append(Row(place, dict(zip(header, cells + [""] * len(header), strict=False))))
    return rows


def _text(address: Address) -> str:
    try:
        facts = address.stat()
        if facts and facts.size > limits.LARGEST_CONTRACT_BYTES:
            raise ContractError(f"it is larger than the limit of {limits.LARGEST_CONTRACT_BYTES:,} bytes")
        return address.read_bytes().decode("utf-8-sig")
    except GpkgQualityError as error:
        raise ContractError(f"{address} cannot be used: {error}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ContractError(f"{address}, line {line}: this is not UTF-8 text; save it as CSV UTF-8") from None


def _find_header(address: Address, lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, and the delimiter, that give most of the required columns."""
    candidates = [
        (number, delimiter, list(map(plain_name, next(csv.reader([line[:10_000]], delimiter=delimiter), []))))
        for number, line in enumerate(islice(lines, _LINES_ABOVE_THE_HEADER))
        for delimiter in _DELIMITERS
    ]
    best = max(
        candidates, key=lambda one: (len({*required} & {*one[2]}), len(one[2]) > 1, -one[0]), default=None
    )
    if best is None or not {*required} & {*best[2]}:
        first = next((f"; it starts with {line.strip()[:80]!r}" for line in lines if line.strip()), "")
        raise MissingHeader(f"{address} has no header row with {', '.join(required)}{first}")
    return best


def _refuse_bad_header(
    place: str, header: list[str], required: Sequence[str], optional: Sequence[str]
) -> None:
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise ContractError(f"{place}: there are two columns called {repeated[0]!r}")
    strangers = [name for name in header if name not in (*required, *optional)]
    for name in (*required, *optional):
        # A misspelt end-date would otherwise be ignored, and its rules would run for ever.
        if name not in header and (near := difflib.get_close_matches(name, strangers, 1, 0.85)):
            raise ContractError(f"{place}: unknown column {near[0]!r}; did you mean {name!r}?")
        if name not in header and name in required:
            raise ContractError(f"{place}: the column {name!r} is missing")


def _records(
    address: Address, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        place = f"{address}, line {start + reader.line_num + 1}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise ContractError(f"{place}: this is not CSV ({error}); is a quote left open?") from None
        if cells is None:
            return
        yield place, [cell.strip() for cell in cells]
