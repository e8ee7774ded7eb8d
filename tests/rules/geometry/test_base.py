import numpy as np
import pytest

from airflow_gpkg_quality.rules.geometry.base import PackedFids


@pytest.mark.parametrize(
    "fids", [[], [7], [-1, 0, 1], [1, 2, 300], [5, 5, 2, 9], [-(2**63), 2**63 - 1, -(2**63), 0]]
)
def test_packed_fids_come_back_as_they_were(fids):
    assert PackedFids(np.array(fids, np.int64)).unpack().tolist() == fids
