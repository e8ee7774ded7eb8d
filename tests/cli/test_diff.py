import json

import pyogrio
import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.diff.compare import diff
from airflow_gpkg_quality.diff.model import Diff
from tests.builder import build, edit, square


@pytest.fixture
def files(tmp_path):
    old = build(tmp_path / "old.gpkg", 4, columns={"id INTEGER": [1, 2, 3, 4], "name TEXT": list("abcd")})
    columns = {"id INTEGER": [2, 3, 4, 5], "name TEXT": ["b", "c\n\x1b", "d", "e"]}
    return [str(old), str(build(tmp_path / "new.gpkg", [square(n) for n in (1, 2, 9, 4)], columns=columns))]


def test_text(files, capsys):
    assert main(["diff", *files, "--id-column", "id"]) == 0
    assert capsys.readouterr().out.splitlines()[2:] == [
        "parcels: changed (4 -> 4 rows, matched by id)",
        "  1 added, 1 removed, 2 changed, 1 unchanged",
        "  geometry changed in 1, attributes in 1 (name 1)",
        "  + id 5",
        "  - id 1",
        "  ~ id 3: name 'c' -> 'c\\n\\x1b'",
        "  ~ id 4: geometry",
        "The files differ.",
    ]


def test_json_lists_everything_and_is_alone_on_standard_output(files, capsys, tmp_path):
    assert main(["diff", *files, "--json", "-", "--limit", "0"]) == 0
    printed = capsys.readouterr().out
    assert Diff.model_validate_json(printed) == diff(*files, limit=None)
    assert main(["diff", *files, "--json", str(tmp_path / "diff.json")]) == 0
    assert json.loads((tmp_path / "diff.json").read_text()) == json.loads(printed)


def test_geopackage(files, tmp_path):
    out = tmp_path / "diff.gpkg"
    assert main(["diff", *files, "--id-column", "id", "--gpkg", str(out)]) == 0
    for age, wanted in (("old", {1: "removed"}), ("new", {5: "added"})):
        frame = pyogrio.read_dataframe(out, layer=f"parcels_{age}").set_index("id")
        assert frame.diff_change.to_dict() == wanted | {3: "changed", 4: "changed"}
        assert (frame.diff_columns[3], frame.diff_geometry[4], frame.crs.to_epsg()) == ("name", True, 27700)
    assert frame.geometry[4] == square(9)
    assert check(out).passed


def test_a_wide_layer_in_many_batches_gives_each_row_its_own_changes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("airflow_gpkg_quality.diff.changes._CELLS_AT_ONCE", 1000)
    names, values = [f"c{at}%s" for at in range(140)], ['",\n%s ä', 0.1 + 0.2, None, 2**62]
    before = {f"`{name}`": [0] * 140 for name in names}
    after = {
        f"`{name}`": [values[at % 4] if row == at else 0 for row in range(140)]
        for at, name in enumerate(names)
    }
    paths = [
        str(build(tmp_path / f"{number}.gpkg", 140, columns=columns))
        for number, columns in enumerate((before, after))
    ]
    edit(paths[1], "UPDATE parcels SET \"c0%s\" = CAST(x'ff' AS TEXT) WHERE fid = 1")
    assert main(["diff", *paths, "--json", "-", "--gpkg", str(tmp_path / "diff.gpkg")]) == 0
    (layer,) = json.loads(capsys.readouterr().out)["layers"]
    wanted = [{name: [0, values[at % 4] if at else "\\xff"]} for at, name in enumerate(names)]
    assert [feature["attributes"] for feature in layer["features"]] == wanted
    assert layer["columns_changed"] == dict.fromkeys(names, 1)
    rows = pyogrio.read_dataframe(tmp_path / "diff.gpkg", layer="parcels_old")
    assert dict(zip(rows.diff_new_fid, rows.diff_columns, strict=True)) == dict(enumerate(names, 1))


@pytest.mark.parametrize("option", ["--json", "--gpkg"])
def test_an_output_may_not_be_an_input(files, option, capsys):
    assert main(["diff", *files, option, files[0]]) == 2
    assert "is also the old file" in capsys.readouterr().err


def test_a_contracts_variables(files, tmp_path, capsys):
    terms = tmp_path / "c.yaml"
    terms.write_text("layers:\n  parcels:\n    id_column: ${key}\n")
    assert main(["diff", *files, "--contract", str(terms), "--var", "key=id"]) == 0
    assert "matched by id" in capsys.readouterr().out
    assert main(["diff", *files, "--var", "key=id"]) == 2
