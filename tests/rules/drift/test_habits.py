"""What a destination learns from its publications, and what it keeps in order to compare."""

import numpy as np
import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.publication import Destination
from tests.rules.drift.towns import Towns

TOWNS = Towns(200)


def send(gate, towns, **options):
    return gate.send(towns.write(gate.folder / f"{next(gate._numbers)}.gpkg"), **options)


def outcomes(gate, *counts):
    return "".join(gate.send(count, geometry_type=None).publication.status[0] for count in counts)


def redrawn(seed):
    return TOWNS.having(population=np.random.default_rng(seed).lognormal(8, 1, 200).tolist())


def test_a_register_that_never_lost_1_percent_does_not_lose_5(gate):
    assert outcomes(gate, 1000, 1003, 998, 1004, 1010, 960, 990) == "pppppbp"


@pytest.mark.parametrize(("earlier", "expected"), [((7, 5, 9, 7), "p"), ((7,), "b")])
def test_seven_fires_may_halve_if_their_number_swings(gate, earlier, expected):
    assert outcomes(gate, *earlier, 3) == "p" * len(earlier) + expected


def test_a_count_that_was_let_swing_twice_may_swing_again(gate):
    for count in (200, 130, 210):
        gate.send(count, override="The season", geometry_type=None)
    assert outcomes(gate, 120, 20) == "pb"


def test_a_column_that_is_redrawn_each_time_warns_once(gate):
    reports = [send(gate, redrawn(seed)) for seed in range(7)]
    assert all(reports) and [len(report.warnings) for report in reports] == [0, 1, 0, 0, 0, 0, 0]
    assert send(gate, redrawn(6).changed("population", lambda _: 0)).record("drift.values").blocks


def test_a_column_that_was_steady_is_not_redrawn(gate):
    for night in range(5):
        send(gate, TOWNS.changed("mayor", lambda text, night=night: f"{text}{night}", every=100))
    assert send(gate, redrawn(0)).record("drift.values").blocks


def test_a_column_that_is_revised_each_time_is_steady_too(gate):
    for night in range(5):
        send(gate, TOWNS.changed("population", lambda people, night=night: people * (1 + night / 100)))
    assert send(gate, redrawn(0)).record("drift.values").blocks


def test_one_override_does_not_teach_the_gate_to_accept_a_fault(gate):
    send(gate, TOWNS)
    assert send(gate, TOWNS.slipped("mayor"), override="A mistake").publication.status == "published"
    assert send(gate, TOWNS.slipped("mayor").slipped("mayor")).record("drift.values").blocks


@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_bytes(b"x" * 99)])
def test_fingerprints_that_are_missing_or_damaged_are_taken_again(gate, harm):
    sha256 = send(gate, TOWNS).manifest.sha256
    harm(Destination(gate.destination).fingerprints_of(sha256).local_path)
    assert send(gate, TOWNS.slipped("mayor")).record("drift.values").blocks


def test_fingerprints_go_with_their_versions_and_serve_without_the_file(gate):
    for night in range(4):
        report = send(gate, TOWNS.rows(range(200 - night)), how={"keep": 1})
    stored = Destination(gate.destination).fingerprints_of(report.manifest.sha256).local_path
    assert len(list(stored.parent.iterdir())) == 2
    gate.destination.unlink()
    record = send(gate, TOWNS.slipped("mayor")).record("drift.values")
    assert record.blocks and " was " not in record.message


def test_a_manifest_alone_serves_the_rules_that_need_no_features(tmp_path):
    contract = {"layers": {"parcels": {"id_column": "code"}}}
    towns = Towns(1000)
    manifest = check(towns.write(tmp_path / "old.gpkg"), contract).manifest
    after = towns.rows([n for n, (x, _) in enumerate(towns["place"]) if not 420_000 < x < 423_500])
    report = check(
        after.changed("place", lambda xy: xy + 70).write(tmp_path / "new.gpkg"), contract, baseline=manifest
    )
    assert [record.rule for record in report.blocking] == ["drift.distribution", "drift.identity"]
    assert report.record("drift.values").status == "skipped"


def test_an_object_store_gives_the_published_file_only_to_explain_a_block_or_once(watched_s3, tmp_path):
    destination = f"{watched_s3.bucket}/towns.gpkg"

    def sent(name, towns):
        watched_s3.requests.clear()
        report = publish(towns.write(tmp_path / f"{name}.gpkg"), destination, workers=1)
        return report, any(
            one.method == "GET" and one.path.endswith("/towns.gpkg") for one in watched_s3.requests
        )

    first, _ = sent("first", TOWNS)
    Destination(destination).fingerprints_of(first.manifest.sha256).delete()
    blocked, downloaded = sent("few", TOWNS.rows(range(20)))
    assert not blocked and downloaded
    report, downloaded = sent("second", TOWNS.rows(range(1, 200)))
    assert report and not downloaded
    assert report.record("drift.lost").examples[0].at == tuple(TOWNS["place"][0])
    report, downloaded = sent("third", TOWNS.rows(range(1, 200)).slipped("mayor"))
    assert downloaded and "mayor was " in report.record("drift.values").message
