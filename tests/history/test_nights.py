"""A month of deliveries through the gate, and what the history then says of it."""

import json
from itertools import islice

import pytest
import yaml

from airflow_gpkg_quality import publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.history import History
from fixtures.nights import parcel_contract, parcel_nights, play, survey_nights
from tests.builder import build

pytestmark = pytest.mark.usefixtures("unforked")

CAUGHT_BY = {
    "empty source": "drift.feature_count",
    "lost district": "drift.distribution",
    "retyped column": "drift.schema",
    "stale index": "geometry.spatial_index",
    "bulk import": "drift.feature_count",
    "old copy": "drift.feature_count",
}


@pytest.fixture(scope="module")
def month(tmp_path_factory, unforked):
    out = tmp_path_factory.mktemp("month")
    played = {"parcels": list(play(parcel_nights(out), out)), "trees": list(play(survey_nights(out), out))}
    return out / "history", played


@pytest.fixture
def ask(month, capsys):
    def answer(query, dataset, *options):
        assert main(["history", query, str(month[0]), "--dataset", dataset, "--json", "-", *options]) == 0
        return json.loads(capsys.readouterr().out)["results"]

    return answer


@pytest.mark.parametrize("dataset", ["parcels", "trees"])
def test_each_fault_is_blocked_on_its_night_and_explained(month, ask, dataset):
    explained = {(one["run_id"], one["key"], one["kind"], one["cause"]) for one in ask("changes", dataset)}
    for night, report in month[1][dataset]:
        if rule := CAUGHT_BY.get(night.fault):
            assert report.publication.status == "blocked" and report.record(rule).blocks
            assert (f"night-{night.number:02}", f"{rule} {dataset}", "started failing", "data") in explained
        else:
            is_weekend_rest = dataset == "trees" and night.number in (6, 7)
            assert report.publication.status == ("unchanged" if is_weekend_rest else "published"), night
        if night.fault is None and not (dataset == "parcels" and 12 <= night.number < 20):
            assert not report.warnings, night


def test_the_survey_grew_from_nothing_to_2000(ask):
    features = [one["features"] for one in ask("growth", "trees")]
    assert (features[0], features[-1]) == (0, 2000)


def test_the_creeping_rate_is_noticed_while_its_rule_passes(month, ask):
    assert any(report.record("drift.violation_rate").warns for _, report in month[1]["parcels"][11:16])
    (series,) = ask(
        "trend", "parcels", "--rule", "column.pattern", "--since", "2026-03-11", "--until", "2026-03-19"
    )
    rates = [point["rate"] for point in series["points"]]
    assert len(rates) == 9 and 3 * rates[0] < rates[-1] < series["points"][-1]["threshold"] == 0.02


@pytest.mark.parametrize(
    ("dataset", "key", "run"),
    [
        ("parcels", "column.range parcels.area_m2", "night-22"),
        ("trees", "column.range trees.height_m", "night-24"),
    ],
)
def test_the_removed_rule_is_noticed(ask, dataset, key, run):
    assert [(one["run_id"], one["key"]) for one in ask("changes", dataset) if one["kind"] == "removed"] == [
        (run, key)
    ]
    assert key in [one["key"] for one in ask("coverage", dataset) if one["stopped"]]


def test_the_override_is_on_record(ask):
    overridden = [one for one in ask("changes", "parcels") if one["kind"] == "overridden"]
    assert {(one["run_id"], one["detail"]) for one in overridden} == {
        ("night-26", "The northern district joins the register")
    }


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("runs", "night-30"),
        ("deltas", "No step was measured"),
        ("trend", "column.pattern parcels.uprn, at gate"),
        ("changes", "of its features in the west"),
        ("coverage", "it is not in version 2 of the contract"),
        ("growth", "A vacuum is not worth it"),
    ],
)
def test_each_query_prints_a_table(month, capsys, query, words):
    assert main(["history", query, str(month[0])]) == 0
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--dataset", "parcel"], "did you mean 'parcels'"),
        (["--dataset", "parcels", "--rule", "column.patern"], "did you mean 'column.pattern'"),
        (["--rule", "column.patern"], "did you mean 'column.pattern'"),
        (["--last", "0"], "at least 1"),
    ],
)
def test_a_bad_question_names_its_cause(month, capsys, options, words):
    assert main(["history", "trend", str(month[0]), *options]) == 2
    assert words in capsys.readouterr().err


def test_bands_proposed_after_watching_pass_the_ordinary_and_refuse_the_fault(tmp_path, capsys):
    def deliver(count, contract):
        path = build(tmp_path / f"{count}.gpkg", count, geometry_type=None)
        return publish(path, tmp_path / "out" / "p.gpkg", contract, history=tmp_path / "history", workers=1)

    for count in (1000, 1150, 1010, 1130, 1020, 1160, 1030, 1140, 999, 1120, 9000):
        assert deliver(count, {"name": "p", "drift": "watch"}).passed
    assert main(["history", "bands", str(tmp_path / "history")]) == 0
    contract = {"name": "p"} | yaml.safe_load(capsys.readouterr().out)
    assert contract["layers"]["parcels"]["drift"]["feature_count"] == {"shrink": "19%", "grow": "23%"}
    assert deliver(10_300, contract).passed and not deliver(5000, contract).passed


@pytest.mark.airflow
def test_the_first_week_through_airflow(airflow, tmp_path):
    dag = airflow.dag(
        'quality_gate(path="{{ dag_run.conf.path }}", contract=contract, destination=out, history=history)',
        contract=parcel_contract(),
        out=tmp_path / "out" / "parcels.gpkg",
        history=tmp_path / "history",
    )
    nights = list(islice(parcel_nights(tmp_path), 7))
    states = [airflow.run(dag, {"path": str(night.path)}).state for night in nights]
    assert states == ["failed" if night.fault else "success" for night in nights]
    log = History(tmp_path / "history").read("parcels")
    assert [run.outcome for run in log.runs] == [
        "blocked" if night.fault else "published" for night in nights
    ]
    for night, run in zip(nights, log.runs, strict=True):
        assert not night.fault or log.results_of(run)[f"{CAUGHT_BY[night.fault]} parcels"].is_failing
    assert (tmp_path / "out" / "parcels.gpkg").read_bytes() == nights[5].path.read_bytes()


def test_a_period_may_run_for_ever(month, ask):
    every = ask("runs", "parcels", "--last", "999")
    assert ask("runs", "parcels", "--since", "0001-01-01", "--until", "9999-12-31") == every
