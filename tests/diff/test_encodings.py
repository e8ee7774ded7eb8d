import sqlite3
from contextlib import closing

import pytest

from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.diff.compare import diff
from tests.builder import build


def encoded(path, encoding, names, fids):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"PRAGMA encoding = '{encoding}'; CREATE TABLE t (a); DROP TABLE t")
    return build(path, 3, columns={"name TEXT": names}, fids=fids)


@pytest.mark.parametrize(
    ("old", "new"), [("UTF-8", "UTF-16le"), ("UTF-16be", "UTF-8"), ("UTF-16le", "UTF-16le")]
)
def test_files_are_compared_whatever_their_encoding(tmp_path, old, new):
    before = encoded(tmp_path / "a.gpkg", old, ["Åland", "東京", "c"], [4, 5, 6])
    after = encoded(tmp_path / "b.gpkg", new, ["Åland", "京都", "c"], [4, 5, 9])
    (layer,) = diff(before, after).layers
    assert (layer.added, layer.removed, layer.changed, layer.unchanged) == (1, 1, 1, 1)
    (changed,) = (feature for feature in layer.features if feature.change == "changed")
    assert (changed.new_fid, changed.attributes) == (5, {"name": ("東京", "京都")})
    assert main(["diff", str(before), str(after), "--gpkg", str(tmp_path / "out.gpkg")]) == 0
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as output:
        assert sorted(output.execute("SELECT name FROM parcels_new")) == [("c",), ("京都",)]
