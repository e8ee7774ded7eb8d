import pytest

from airflow_gpkg_quality.spatial.coverage import shores, tiles


@pytest.fixture(params=["one tile", "many tiles"])
def tiling(request, monkeypatch):
    if request.param == "many tiles":
        monkeypatch.setattr(tiles, "TILE_VERTICES", 120)
        monkeypatch.setattr(tiles, "_MOST_GROWTH", 1.8)
        monkeypatch.setattr(shores, "_FEW_VERTICES", 8)
