"""Sampled and incremental runs."""

import math

import pytest

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.engine.judge import rate_at_most
from airflow_gpkg_quality.errors import UsageError
from tests.builder import build, contract, edit

NEVER_NULL = contract(feature_count=[1000, None], columns={"v": {"required": True, "unique": True}})


def seen(report):
    return [finding.fid for finding in report.findings["column.required parcels.v"]]


@pytest.mark.parametrize(
    "fid", [lambda n: n + 1, lambda n: n + 1 + (n > 900) * 10**12], ids=["dense", "sparse"]
)
def test_a_sample_is_seeded_and_spread_over_the_rows(path, fid):
    fids = [fid(n) for n in range(1000)]
    build(path, 1000, fids=fids, columns={"v INTEGER": [None] * 1000})
    sample = seen(check(path, NEVER_NULL, sample=100))
    assert [fids.index(one) // 10 for one in sample] == list(range(100))
    assert (
        seen(check(path, NEVER_NULL, sample=100))
        == sample
        != seen(check(path, NEVER_NULL, sample=100, seed=1))
    )


def test_a_sample_says_what_it_saw_and_what_it_cannot_prove(path):
    report = check(build(path, 1000, columns={"v INTEGER": range(1000)}), NEVER_NULL, sample=100)
    assert report.passed and report.contract == "parcels_v1_sampled" and report.manifest.sha256 is None
    required = report.record("column.required")
    assert (required.status, required.checked, required.scope) == ("passed", 100, "sampled")
    assert required.rate_at_most == pytest.approx(1 - 0.05 ** (1 / 100))
    for rule in ("column.unique", "geometry.unique", "file.integrity"):
        assert report.record(rule).status == "inconclusive"
    assert "catalogue tables only" in report.record("file.integrity").message
    assert report.record("layer.feature_count").details == {"features": 1000}


def test_a_sample_still_fails_on_what_it_finds(path):
    edit(
        build(path, 1000, columns={"v INTEGER": [1] * 1000}), "UPDATE gpkg_ogr_contents SET feature_count = 9"
    )
    rules = contract(columns={"v": {"unique": True}}, sql={"ones": "SELECT fid FROM parcels WHERE v = 1"})
    counts = {record.rule: record.count for record in check(path, rules, sample=50).blocking}
    assert counts == {"layer.cached_count": 1, "column.unique": 50, "sql.ones": 50}


def test_freshness_is_exact_in_a_sample(path):
    build(path, 500, columns={"at DATE": ["2001-01-01"] * 499 + ["2020-01-01"]})
    assert check(path, contract(columns={"at": {"fresh": "20 years"}}), sample=5).passed
    assert not check(path, contract(columns={"at": {"fresh": "1 year"}}), sample=5).passed


@pytest.mark.parametrize(("count", "checked"), [(1, 10), (5, 200), (150, 400)])
def test_the_bound_is_where_so_few_offenders_have_a_chance_of_one_in_twenty(count, checked):
    rate = rate_at_most(count, checked)
    chance = sum(math.comb(checked, k) * rate**k * (1 - rate) ** (checked - k) for k in range(count + 1))
    assert chance == pytest.approx(0.05)


def test_a_sample_publishes_only_when_asked_and_the_manifest_says_so(path, tmp_path):
    build(path, 30)
    with pytest.raises(UsageError, match="publish_sampled"):
        publish(path, tmp_path / "out.gpkg", sample=5)
    publish(path, tmp_path / "out.gpkg", sample=5, publish_sampled=True)
    assert '"sampled"' in (tmp_path / "out.manifest.json").read_text()


@pytest.mark.parametrize(
    ("declared", "old", "new"),
    [("INTEGER", 5, 6), ("DATETIME", "2020-01-01T12:00:00+02:00", "2020-01-01T11:00:00Z")],
)
def test_incremental_judges_the_rows_above_the_baselines_watermark(path, declared, old, new):
    rules = contract(change_column="changed", columns={"v": {"required": True}})
    build(path, 20, columns={"v INTEGER": range(20), f"changed {declared}": [old] * 20})
    first = check(path, rules, incremental=True)
    assert first.scope == "full"

    edit(path, "UPDATE parcels SET changed = ?, v = NULL WHERE fid = 7", new)
    edit(path, "UPDATE parcels SET changed = NULL WHERE fid = 9")
    report = check(path, rules, baseline=first.manifest, incremental=True)
    required = report.record("column.required")
    assert (report.contract, required.fids, required.checked) == ("parcels_v1_incremental", (7,), 2)

    assert (
        check(path, rules, baseline=report.manifest, incremental=True).record("column.required").checked == 1
    )
    stricter = contract(change_column="changed", columns={"v": {"required": True, "range": [0, 5]}})
    assert check(path, stricter, baseline=first.manifest, incremental=True).scope == "full"


def test_rows_that_come_late_bring_a_full_check(path, tmp_path):
    rules = contract(change_column="changed", columns={"v": {"required": True}})
    first = check(build(path, 20, columns={"v INTEGER": range(20), "changed INTEGER": [5] * 20}), rules)
    late = build(
        tmp_path / "late.gpkg", 21, columns={"v INTEGER": [*range(20), None], "changed INTEGER": [5] * 21}
    )
    assert check(late, rules, baseline=first.manifest, incremental=True).record("column.required").fids == (
        21,
    )


@pytest.mark.parametrize(
    ("rule", "change", "passes"),
    [
        ({"unique": True}, "UPDATE parcels SET v = 0, changed = 6 WHERE fid = 20", False),
        ({"range": [0, 20]}, "UPDATE parcels SET v = -1 WHERE fid = 3", False),
        ({"required": {"mostly": 0.9}}, "UPDATE parcels SET v = NULL, changed = 6 WHERE fid = 3", True),
    ],
    ids=["across rows", "silent edit", "threshold"],
)
def test_an_incremental_run_that_publishes_gives_the_full_verdict(path, tmp_path, rule, change, passes):
    rules, out = contract(change_column="changed", columns={"v": rule}, drift=False), tmp_path / "out.gpkg"
    publish(build(path, 20, columns={"v INTEGER": range(20), "changed INTEGER": [5] * 20}), out, rules)
    report = publish(edit(path, change), out, rules, incremental=True)
    assert (bool(report), report.scope) == (passes, "full")


def test_an_incremental_run_does_not_take_an_overridden_row_as_good(path, tmp_path):
    rules, out = contract(change_column="changed", columns={"v": {"required": True}}), tmp_path / "out.gpkg"
    build(path, 20, columns={"v INTEGER": [None, *range(19)], "changed INTEGER": [5] * 20})
    published = publish(path, out, rules, override="Once").manifest
    edit(path, "UPDATE parcels SET changed = 6 WHERE fid = 9")
    assert not check(path, rules, baseline=published, incremental=True)
    assert not publish(path, out, rules, incremental=True)


@pytest.mark.parametrize(
    ("mostly", "status"), [(0.6, "passed"), (0.79, "inconclusive"), (0.8, "inconclusive"), (0.95, "failed")]
)
def test_chance_alone_neither_passes_nor_fails_a_sample(path, mostly, status):
    build(path, 1000, columns={"v INTEGER": [None] * 200 + [1] * 800})
    rules = contract(columns={"v": {"required": {"mostly": mostly}}})
    assert check(path, rules, sample=100).record("column.required").status == status
