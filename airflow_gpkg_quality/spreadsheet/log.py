"""The Parquet log, with digital-land's path and columns."""

from __future__ import annotations

import json
from collections.abc import Iterable
from itertools import accumulate
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from airflow_gpkg_quality.spreadsheet.outcome import Outcome
from airflow_gpkg_quality.spreadsheet.sheet import Expectation
from airflow_gpkg_quality.storage import Address

COLUMNS = (
    *("dataset", "organisation", "name", "operation", "passed", "parameters"),
    *("message", "details", "description", "severity", "responsibility"),
)


def write_log(folder: Address, dataset: str, results: Iterable[tuple[Expectation, Outcome | str]]) -> Address:
    """Replace the dataset's log. In place of an outcome, a text says why there is none."""
    rows = [
        (
            *(dataset, one.organisation, one.name, one.operation),
            str(isinstance(outcome, Outcome) and outcome.passed),
            json.dumps(one.parameters),
            *((outcome.message, outcome.details) if isinstance(outcome, Outcome) else (outcome, "{}")),
            *(one.description, one.severity_written, one.responsibility),
        )
        for one, outcome in results
    ]
    table = pa.Table.from_arrays([_texts([row[at] for row in rows]) for at in range(len(COLUMNS))], COLUMNS)
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer)
    name = quote(dataset, safe="")
    address = folder / "expectation" / f"dataset={name}" / f"{name}.parquet"
    address.write_bytes(buffer.getvalue().to_pybytes())
    return address


def _texts(cells: list[str]) -> pa.Array:
    """An Arrow array of text. `pa.array` would import pandas, which takes longer than most checks."""
    encoded = [cell.encode(errors="replace") for cell in cells]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32)
    return pa.StringArray.from_buffers(len(cells), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))
