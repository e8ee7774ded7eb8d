"""The conversion from Arrow to NumPy is held to Arrow's own."""

import random
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from airflow_gpkg_quality.history.columns import matching_rows, python_values, true_rows

SAMPLES = {
    pa.int64(): [0, -3, 2**62],
    pa.float64(): [0.0, 0.25],
    pa.bool_(): [True, False],
    pa.timestamp("us", "UTC"): [datetime(2026, 3, 1, 2, 3, 4, 5, UTC), datetime(1960, 1, 1, tzinfo=UTC)],
    pa.dictionary(pa.int32(), pa.string()): ["", "a", "ä\0"],
}


@pytest.mark.parametrize("kind", SAMPLES, ids=str)
@pytest.mark.parametrize("nulls", [0, 1, 1000])
def test_any_rows_of_any_slice_come_out_as_arrow_has_them(kind, nulls):
    chance = random.Random(nulls)
    column = pa.array(chance.choices(SAMPLES[kind] + [None] * nulls, k=40), kind)[11:]
    expected, rows = column.to_pylist(), chance.choices(range(len(column)), k=20)
    assert python_values(column, np.array(rows)).tolist() == [expected[row] for row in rows]
    assert not len(python_values(column, np.array([], int)))
    if pa.types.is_dictionary(kind):
        assert matching_rows(column, bool).tolist() == [row for row, text in enumerate(expected) if text]
    else:
        assert true_rows(column).tolist() == [row for row, value in enumerate(expected) if value]


def test_a_trend_loads_neither_pandas_nor_arrows_kernels(history, report):
    history.append(report(1))
    program = (
        "import sys; from airflow_gpkg_quality.cli.main import main; "
        f"assert main(['history', 'trend', {str(history)!r}, '--rule', '*']) == 0; "
        "assert not {'pandas', 'pyarrow.compute'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
