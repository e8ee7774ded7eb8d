"""Files with one name in several folders are datasets of their own."""

import shutil

import pytest

from airflow_gpkg_quality.history import History
from airflow_gpkg_quality.history.deltas import step_deltas
from tests.brackets.test_blame import PARTITION, cells
from tests.builder import build
from tests.gates import outcomes

pytestmark = pytest.mark.usefixtures("unforked")

SIDES = ("north", "south")
WAYS = {
    "two gates": """
        for name in sides:
            GpkgPublishOperator(task_id=name, path=path, destination=f"{folder}/{name}/parcels.gpkg")
    """,
    "a mapped operator": """
        places = task(lambda: [f"{folder}/{name}/parcels.gpkg" for name in sides], task_id="places")()
        GpkgPublishOperator.partial(task_id="gate", path=path).expand(destination=places)
    """,
    "a group that works its destination out": """
        @task_group
        def each(name):
            place = task(lambda name: f"{folder}/{name}/parcels.gpkg", task_id="place")(name)
            quality_gate(path=path, destination=place, level_tasks=False)
        each.expand(name=sides)
    """,
}


def published(run):
    return {facts["dataset"]: uri for uri, facts in run.events}


@pytest.mark.parametrize("way", WAYS)
def test_each_has_its_own_name_history_override_and_asset_in_any_order(site, way):
    assets = {f"{name}-parcels": (site.folder / name / "parcels.gpkg").as_uri() for name in SIDES}
    site.deliver(400)
    assert published(site.airflow.run(site.dag(WAYS[way], sides=SIDES, folder=site.folder))) == assets

    site.deliver(800)
    override = {"gpkg_override": {"gate": "south-parcels", "reason": "A new district"}}
    run = site.airflow.run(site.dag(WAYS[way], sides=SIDES[::-1], folder=site.folder), override)
    assert (run.state, list(published(run))) == ("failed", ["south-parcels"])
    assert outcomes(site.folder / "work/history", "north-parcels") == ["published", "blocked"]
    assert outcomes(site.folder / "work/history", "south-parcels") == ["published", "published"]


def test_other_dags_find_the_name_that_a_file_was_given(site):
    north, south, east = (str(site.folder / name / "parcels.gpkg") for name in (*SIDES, "east"))
    body = "GpkgPublishOperator(task_id='gate', path=path, destination=place, dataset=name)"
    site.deliver(400)
    for place, name in ((north, None), (south, None), (east, "plots")):
        site.airflow.run(site.dag(body, place=place, name=name))
    site.deliver(399)
    site.airflow.run(site.dag(body, place=south, name=None))
    body = """
        GpkgVerdictOperator.partial(task_id="nightly").expand(path=places)
        GpkgRollbackOperator(task_id="back", destination=places[1])
    """
    run = site.airflow.run(site.dag(body, places=[east, south, north]))
    assert [run.xcom(f"nightly[{at}]")["dataset"] for at in range(3)] == ["plots", "south-parcels", "parcels"]
    assert list(published(run)) == ["south-parcels"]


def test_a_delivery_that_moves_from_day_to_day_is_one_dataset(site):
    body = "GpkgVerdictOperator(task_id='check', path=folder + '/{{ params.day }}/parcels.gpkg')"
    dag = site.dag(body, "{'params': {'day': ''}}", folder=site.folder)
    for day in ("monday", "tuesday"):
        (site.folder / day).mkdir()
        shutil.copy(site.deliver(20), site.folder / day / "parcels.gpkg")
        site.airflow.run(dag, {"day": day})
    assert outcomes(site.folder / "work/history", "parcels") == ["passed", "passed"]


@pytest.mark.parametrize("place", ["to", "task(lambda to: to, task_id='place')(to); place >> bracket"])
def test_a_mapped_bracket_keeps_its_counts_with_its_own_gate(airflow, tmp_path, place):
    items = [
        {"path": str(build(tmp_path / f"{name}.gpkg", cells(*gaps))), "to": f"{tmp_path}/{name}/parcels.gpkg"}
        for name, gaps in zip(SIDES, ([1], [3, 5]), strict=True)
    ]
    body = """
        @task_group
        def each(path, to):
            repair = GpkgRepairOperator(task_id="repair", source=path, target=staged + "{{ ti.map_index }}")
            bracket = topology_bracket(repair, contract=terms)
            place = PLACE
            quality_gate(path=bracket.output, destination=place, level_tasks=False)
        each.expand_kwargs(items)
    """.replace("PLACE", place)
    assert (
        airflow.run(airflow.dag(body, items=items, terms=PARTITION, staged=tmp_path / "s")).state == "success"
    )
    history = History(tmp_path / "work/history")
    assert history.datasets() == ["north-parcels", "south-parcels"]
    for name, gaps in zip(history.datasets(), (1, 2), strict=True):
        deltas = [one for one in step_deltas(history.read(name)) if one.rule == "topology.gaps"]
        assert [(one.step, one.before) for one in deltas] == [("each.repair", gaps)]
