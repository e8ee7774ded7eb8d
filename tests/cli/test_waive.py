import numpy as np
import pytest
import shapely
import yaml

from airflow_gpkg_quality import check
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.drafting import waivers as drafting
from fixtures.fabrics import random_fabric, with_bowties
from tests.builder import build, contract, edit

BOWTIE = [(0, 0), (10, 10), (10, 0), (0, 10), (0, 5)]


def polygon(corners):
    return shapely.Polygon(np.add(corners, (450_000, 200_000)))


def waive(path, terms, *more):
    """Draft waivers for `path`. Returns the exit code and the contract with them."""
    written, waivers = path.with_name("contract.yaml"), path.with_name("waivers.yaml")
    written.write_text(yaml.safe_dump(terms))
    code = main(
        ["waive", str(path), "--contract", str(written), "--reason", "Known", "-o", str(waivers), *more]
    )
    return code, terms | {"waivers": str(waivers)}


@pytest.mark.parametrize("id_column", ["id", None])
@pytest.mark.parametrize("seed", range(4))
def test_a_drafted_fabric_passes_with_its_rows_shuffled(tmp_path, seed, id_column):
    shapes = with_bowties(random_fabric(seed, square=seed % 2, damage=0.3), seed)

    def deliver(name, order):
        columns = {"id INTEGER": order.tolist()}
        return build(tmp_path / name, list(shapes[order]), columns=columns, geometry_type="GEOMETRY")

    terms = contract(id_column=id_column, **{"class": "partition"})
    first = check(path := deliver("a.gpkg", np.arange(len(shapes))), terms)
    code, terms = waive(path, terms)
    second = check(deliver("b.gpkg", np.random.default_rng(seed).permutation(len(shapes))), terms)
    assert (first.passed, code, second.passed) == (False, 0, True)
    assert (second.warnings, second.notes) == ([], ())
    assert {one.key: one.waived for one in second.results if one.waived} == {
        one.key: one.count for one in first.blocking + first.warnings
    }


@pytest.mark.parametrize(
    ("later", "waived"),
    [
        (polygon(BOWTIE[::-1]), 1),
        (shapely.MultiPolygon([polygon(BOWTIE[2:] + BOWTIE[:2])]), 1),
        (polygon([*BOWTIE[:4], (-4, 2), (-4, 8)]), 0),
        (polygon([(0, 0), (50, 50), (50, -40), (0, 10), (0, 5)]), 0),
    ],
    ids=["reversed", "multipart", "a second crossing", "a larger loop"],
)
def test_an_invalid_geometry_is_waived_only_as_it_was(tmp_path, later, waived):
    options = {"columns": {"id INTEGER": [7]}, "geometry_type": "GEOMETRY"}
    _, terms = waive(build(tmp_path / "a.gpkg", [polygon(BOWTIE)], **options), contract(id_column="id"))
    assert (
        check(build(tmp_path / "b.gpkg", [later], **options), terms).record("geometry.valid").waived == waived
    )


def test_a_stored_digest_keeps_its_meaning(tmp_path, capsys):
    assert main(["waive", str(build(tmp_path / "a.gpkg", [polygon(BOWTIE)])), "--reason", "Known"]) == 0
    (waiver,) = yaml.safe_load(capsys.readouterr().out)["waivers"]
    sums = waiver["findings"][0].pop("sums")
    assert sums == pytest.approx([-2.6294248, -2.1916208, -2.5468232, -1.5566158], abs=1e-6)
    assert waiver["findings"] == [{"at": [450_005, 200_005], "shape": "d9b8c8b89c5754f9"}]


def test_any_text_survives_and_rows_without_ids_or_places_are_told_apart(tmp_path):
    values = [
        "*",
        "null",
        "a: b #",
        "${x}",
        "\N{COLLISION SYMBOL}\x85\n",
        "",
        "7.0",
        "x" * 200,
        b"\xff",
        None,
    ]

    def deliver(name, values, **options):
        columns = {"code TEXT": values, "note TEXT": [repr(value)[:9] for value in values]}
        return build(tmp_path / name, len(values), columns=columns, geometry_type=None, **options)

    terms = contract(
        columns={"code": {"allowed": ["ok"], "required": True}},
        sql={"odd": "SELECT fid, note FROM parcels WHERE code != 'ok'"},
    )
    code, terms = waive(deliver("a.gpkg", values), terms)
    assert code == 0
    assert check(deliver("b.gpkg", values[::-1], fids=range(50, 60)), terms).passed
    later = deliver("c.gpkg", [*values[1:7], "x" * 199 + "y", "other", None])
    report = check(edit(later, "UPDATE parcels SET note = 'another row' WHERE code IS NULL"), terms)
    assert (report.record("column.allowed").count, report.record("column.required").count) == (2, 1)


def test_ids_of_any_text_survive(tmp_path):
    ids = ["007", "a, b", "~", "\N{COLLISION SYMBOL}\x85\t\x7f", "${x}"]
    path = build(tmp_path / "a.gpkg", [None] * 5, columns={"ref TEXT": ids})
    code, terms = waive(path, contract(id_column="ref", geometry={"present": True}))
    assert (code, check(path, terms).record("geometry.present").waived) == (0, 5)


def test_a_third_copy_of_a_waived_pair_blocks(tmp_path):
    terms = contract(id_column="id", columns={"id": {"unique": True}})
    _, terms = waive(build(tmp_path / "a.gpkg", 2, columns={"id INTEGER": [7, 7]}), terms)
    record = check(build(tmp_path / "b.gpkg", 3, columns={"id INTEGER": [7, 7, 7]}), terms).record(
        "column.unique"
    )
    assert (record.count, record.waived) == (1, 2)


def test_a_second_draft_adds_only_what_is_new_and_keeps_comments(tmp_path):
    terms = contract(id_column="id", columns={"id": {"range": [0, 5]}})
    _, terms = waive(
        build(tmp_path / "a.gpkg", 1, columns={"id INTEGER": [7]}), terms, "--expires", "2999-01-31"
    )
    waivers = tmp_path / "waivers.yaml"
    waivers.write_text(before := waivers.read_text() + "# Ask the registrar.")
    path = build(tmp_path / "b.gpkg", 2, columns={"id INTEGER": [7, 8]})
    assert waive(path, terms)[0] == 0
    assert waivers.read_text().startswith(before)
    report = check(path, terms)
    assert (report.passed, report.notes) == (True, ())
    assert report.record("column.range").details["waivers_expire"] == "2999-01-31"


def test_what_cannot_be_waived_is_left_out_and_named(tmp_path, capsys):
    code, _ = waive(build(tmp_path / "a.gpkg", [polygon(BOWTIE)]), contract(feature_count=[5, None]))
    assert code == 1
    assert "still blocks: layer.feature_count" in capsys.readouterr().err
    assert "feature_count" not in (tmp_path / "waivers.yaml").read_text()


@pytest.mark.parametrize(
    "text", ["name: parcels\n", "waivers: []\n", "waivers:\n- {rule: a, id: 1, reason: b}\n"]
)
def test_a_file_that_cannot_be_added_to_is_left_alone(tmp_path, text):
    (tmp_path / "waivers.yaml").write_text(text)
    assert waive(build(tmp_path / "a.gpkg", [polygon(BOWTIE)]), contract())[0] == 2
    assert (tmp_path / "waivers.yaml").read_text() == text


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--expires", "2001-01-01"], "expired already"),
        (["--expires", "soon"], "2030-12-31"),
        (["--reason", " "], "needs a reason"),
        (["--rule", "geometry.vaild"], "did you mean 'geometry.valid'"),
        ([], "more than the 0 that one draft may hold"),
    ],
)
def test_bad_requests_are_refused(tmp_path, capsys, monkeypatch, more, message):
    monkeypatch.setattr(drafting, "MOST_DRAFTED", 0)
    assert waive(build(tmp_path / "a.gpkg", [polygon(BOWTIE)]), contract(), *more)[0] == 2
    assert message in capsys.readouterr().err
