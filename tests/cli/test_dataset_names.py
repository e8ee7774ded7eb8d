from airflow_gpkg_quality.cli.main import main
from fixtures.parcels import write_parcels
from tests.gates import outcomes


def test_destinations_with_one_name_have_a_history_each(path, tmp_path):
    history = ["--history", str(tmp_path / "history")]
    north, south = (str(tmp_path / side / "parcels.gpkg") for side in ("north", "south"))
    write_parcels(path, 20)
    for destination in (north, south, north):
        assert main(["publish", str(path), destination, *history]) == 0
    assert main(["check", south, *history]) == 0
    assert outcomes(tmp_path / "history", "parcels") == ["published", "unchanged"]
    assert outcomes(tmp_path / "history", "south-parcels") == ["published", "passed"]
