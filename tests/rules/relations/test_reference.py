import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.errors import ContractError
from airflow_gpkg_quality.storage import locate
from tests.builder import build, contract, edit


def delivery(tmp_path, values, kind="TEXT"):
    columns = {"id INTEGER": range(101, 101 + len(values)), f"owner {kind}": values}
    return build(tmp_path / "in.gpkg", len(values), columns=columns)


def owners(path, values, kind="TEXT"):
    return build(path, len(values), layer="owners", geometry_type=None, columns={f"code {kind}": values})


def judged(path, setting, **options):
    report = check(path, contract(id_column="id", references={"owner": setting}), **options)
    return report.record("reference.exists")


TO = {"layer": "owners", "column": "code"}


def test_values_without_a_match_are_named_and_nulls_are_left_alone(tmp_path):
    path = owners(delivery(tmp_path, ["a", "A", None, "b", "x"]), ["a", "b", None])
    record = judged(path, {"to": TO})
    assert (record.status, record.checked, record.fids, record.ids) == ("failed", 4, (2, 5), (102, 105))
    assert record.examples[0].at == (450_015, 200_005)
    assert judged(path, {"to": TO, "mostly": 0.5}).status == "passed"
    assert judged(path, {"to": TO, "where": "id > 102"}).fids == (5,)
    assert judged(path, {"to": TO | {"where": "code = 'a'"}}).fids == (2, 4, 5)


def test_a_code_matches_across_types_but_exactly(tmp_path):
    path = owners(delivery(tmp_path, ["7", "007", str(2**53 + 1), str(2**53)]), [7, 2**53], "INTEGER")
    assert judged(path, {"to": TO}).fids == (2, 3)


def test_a_sample_is_looked_up_in_all_of_the_other_layer(tmp_path):
    path = owners(delivery(tmp_path, range(200), "INTEGER"), range(199, -1, -1), "INTEGER")
    record = judged(path, {"to": TO}, sample=10)
    assert (record.count, record.checked, record.scope) == (0, 10, "sampled")


def test_an_unchanged_row_fails_an_incremental_run_when_its_owner_has_gone(tmp_path):
    path = owners(delivery(tmp_path, ["a", "b"]), ["a", "b"])
    rules = contract(change_column="id", references={"owner": {"to": TO}})
    baseline = check(path, rules).manifest
    edit(path, "UPDATE owners SET code = 'z' WHERE code = 'a'")
    report = check(path, rules, baseline=baseline, incremental=True)
    assert (report.scope, report.record("reference.exists").fids) == ("incremental", (1,))


def test_a_file_is_relative_to_the_contract_that_names_it(tmp_path):
    (tmp_path / "base").mkdir()
    owners(tmp_path / "base/owners.gpkg", ["a"])
    (tmp_path / "base/base.yaml").write_text(
        "layers: {parcels: {references: {owner: {to: {file: owners.gpkg, column: code}}}}}"
    )
    (tmp_path / "own.yaml").write_text("extends: base/base.yaml")
    assert check(delivery(tmp_path, ["a", "b"]), tmp_path / "own.yaml").record("reference.exists").fids == (
        2,
    )


def test_the_other_file_may_be_in_object_storage(tmp_path, s3):
    locate(f"{s3}/owners.gpkg").upload(owners(tmp_path / "owners.gpkg", ["a"]))
    setting = {"to": TO | {"file": f"{s3}/owners.gpkg"}}
    assert judged(delivery(tmp_path, ["a", "b"]), setting, workers=2).fids == (2,)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"layer": "owner"}, "did you mean 'owners'"),
        ({"column": "cod"}, "did you mean 'code'"),
        ({"where": "colour = 1"}, "no such column"),
        ({"file": "nowhere.gpkg"}, "does not exist"),
    ],
)
def test_an_unusable_other_layer_shuts_the_gate_at_any_severity(tmp_path, change, cause):
    path = owners(delivery(tmp_path, [None]), ["a"])
    record = judged(path, {"to": TO | change, "severity": "record"})
    assert record.blocks and cause in record.message


def test_a_reference_must_name_a_layer(tmp_path):
    with pytest.raises(ContractError, match="give a layer"):
        judged(delivery(tmp_path, ["a"]), {"to": {"column": "code"}})
