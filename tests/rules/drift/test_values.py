import html
from datetime import date, timedelta

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality import check
from fixtures.parcels import parcel_shapes
from tests.builder import build
from tests.rules.drift.towns import Towns

TOWNS = Towns()
RANDOM = np.random.default_rng(2)
REVISED = TOWNS.having(population=TOWNS["population"] * np.random.default_rng(3).normal(1, 0.02, 300))


def day_and_month_swapped(text):
    year, month, day = text.split("-")
    return f"{year}-{day}-{month}" if int(day) <= 12 else text


# Each with words from its message.
FAULTS = {
    "from 1 row below": TOWNS.slipped("population"),
    "kind changed in": TOWNS.slipped("kind"),
    "another feature's value": TOWNS.shuffled("mayor"),
    "another feature's geometry": TOWNS.slipped("place"),
    "the value that mayor had": TOWNS.having(name=TOWNS["mayor"], mayor=TOWNS["name"]),
    "225 are 3.281 times": TOWNS.changed("height", lambda metres: metres / 0.3048),
    "30 are 1,000 times": TOWNS.changed("population", lambda people: people * 1000, every=10),
    "whole multiples": TOWNS.changed("population", lambda people: people * int(2 + people % 3), every=4),
    "another order of magnitude": REVISED.having(
        population=[people * (1 if n < 270 else 1000) for n, people in enumerate(REVISED["population"])]
    ),
    "about what the feature 1 row below held": REVISED.slipped("population"),
    "and now share 30": TOWNS.having(
        population=np.mean(np.reshape(TOWNS["population"], (30, 10)), 1).repeat(10)
    ),
    "changed sign": TOWNS.changed("height", lambda metres: -metres),
    "plus 273.1": TOWNS.changed("height", lambda metres: metres + 273.1),
    "by some formula": TOWNS.changed("population", lambda people: float(np.log(people))),
    "lost their decimals": TOWNS.changed("height", int),
    "no other value": TOWNS.changed("population", lambda _: 0),
    "now hold 600": TOWNS.changed("height", lambda metres: min(metres, 600)),
    "now hold '#N/A'": TOWNS.changed("mayor", lambda _: "#N/A", every=20),
    "are now blank": TOWNS.changed("name", lambda _: " ", every=10),
    "had no value and now hold 0": TOWNS.having(height=[one or 0 for one in TOWNS["height"]]),
    "from 1 row above": TOWNS.having(
        height=[h or TOWNS["height"][n - 1] for n, h in enumerate(TOWNS["height"])]
    ),
    "cut short, to 16 characters": TOWNS.changed("name", lambda text: text[:16]),
    "3 are garbled": TOWNS.changed("name", lambda text: text.encode().decode("latin1"), every=77),
    "lost their accents": TOWNS.changed("name", lambda text: text.encode("ascii", "replace").decode()),
    "escaped": TOWNS.changed("name", lambda text: html.escape(text).replace("ü", "&uuml;")),
    "leading zeros": TOWNS.changed("code", lambda text: text.lstrip("0") or "0"),
    "in capitals": TOWNS.changed("name", str.upper),
    "quite another value": TOWNS.changed("mayor", lambda text: text[::-1]),
    "day and month swapped": TOWNS.changed("founded", day_and_month_swapped),
    "back in time": TOWNS.changed("founded", lambda text: str(date.fromisoformat(text) - timedelta(1))),
    "another category's value": TOWNS.changed("kind", lambda kind: kind.replace("town", "city")),
    "its kind was 'city'": TOWNS.rows([n for n, kind in enumerate(TOWNS["kind"]) if kind != "city"]),
    "9 new features are copies": TOWNS.rows([*range(300), *range(9)]),
    "rounded to 100": TOWNS.changed("place", lambda xy: xy.round(-2)),
    "lie at (0, 0)": TOWNS.changed("place", lambda xy: xy * 0, every=150),
    "x and y swapped": TOWNS.changed("place", lambda xy: xy[::-1], every=300),
    "one and the same geometry": TOWNS.changed("place", lambda _: TOWNS["place"][1], every=20),
    "moved together, 100 m north": TOWNS.changed("place", lambda xy: np.add(xy, (0, 100)), every=10),
}
UPDATES = {
    "sorted anew": TOWNS.rows(RANDOM.permutation(300)),
    "a few edits": TOWNS.changed("mayor", lambda text: f"Dr {text}", every=15),
    "a few cleared": TOWNS.changed("mayor", lambda _: None, every=70),
    "revised": TOWNS.changed("population", lambda people: round(people * RANDOM.normal(1, 0.04))),
    "indexed": TOWNS.changed("height", lambda metres: metres * 1.05),
    "stamped": TOWNS.changed("seen", lambda _: "2027-01-02T03:00:07Z"),
    "completed": TOWNS.having(height=[one or RANDOM.uniform(5, 900) for one in TOWNS["height"]]),
    "promoted": TOWNS.changed("kind", lambda kind: kind.replace("village", "town"), every=6),
    "renamed category": TOWNS.changed("kind", lambda kind: kind.replace("village", "hamlet")),
    "shorter name": TOWNS.changed("kind", lambda kind: kind.replace("town", "top")),
    "another writer": TOWNS.changed("place", lambda xy: xy.round(3)),
    "resurveyed": TOWNS.changed("place", lambda xy: xy + RANDOM.normal(0, 2, 2)),
    "a few lost": TOWNS.rows([n for n in range(300) if n % 50]),
}


def compared(folder, before, after, contract=None):
    old, new = before.write(folder / "old.gpkg"), after.write(folder / "new.gpkg")
    return check(new, contract, baseline=old, levels=["drift"], workers=1)


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_blocks_the_second_delivery_without_a_contract(tmp_path, words):
    record = compared(tmp_path, TOWNS, FAULTS[words]).record("drift.values")
    assert record.status == "failed" and record.blocks
    assert words in record.message


@pytest.mark.parametrize("name", UPDATES)
def test_an_honest_update_is_quiet(tmp_path, name):
    report = compared(tmp_path, TOWNS, UPDATES[name])
    assert [record.message for record in (*report.blocking, *report.warnings)] == []


def feed(day, **columns):
    """Return towns whose features are all those of one day."""
    random = np.random.default_rng(day)
    places, heights = random.uniform(400_000, 450_000, (300, 2)), random.uniform(5, 900, 300)
    return Towns(place=list(places), height=list(heights)).having(**columns)


def window(*days, last=50):
    rows = [(day, feed(day)["place"][n]) for day in days for n in range(last if day == days[-1] else 50)]
    return Towns(kind=[f"batch {day}" for day, _ in rows], place=[place for _, place in rows])


RAIN = TOWNS.having(height=[float(n % 2 * (n % 13)) for n in range(300)])
LIVE = {
    "a dry day": (RAIN, RAIN.having(height=[0.0] * 300, population=feed(1)["height"])),
    "a flag that mostly clears": tuple(
        TOWNS.having(height=[float(n % every == 5) for n in range(6, 306)]) for every in (10, 97)
    ),
    "a survey round": (
        TOWNS,
        TOWNS.changed("mayor", lambda _: "A. N.", every=10).changed("seen", lambda _: "2027-01-02", every=10),
    ),
    "current becomes previous": (
        feed(1, population=feed(2)["height"]),
        feed(1, population=feed(1)["height"], height=feed(3)["height"]),
    ),
    "a rolling window": (window(1, 2, 3, 4, 5, 6, 7), window(2, 3, 4, 5, 6, 7, 8, last=20)),
    "all features are new": (feed(1), feed(2)),
}


@pytest.mark.parametrize("name", LIVE)
def test_the_second_delivery_of_a_live_feed_passes(tmp_path, name):
    assert not compared(tmp_path, *LIVE[name]).record("drift.values").blocks


@pytest.mark.parametrize(("factor", "words"), [(1000, "times the published"), (0, "only a placeholder")])
def test_a_column_is_judged_as_a_whole_where_all_features_are_new(tmp_path, factor, words):
    after = feed(2).changed("height", lambda metres: metres * factor)
    record = compared(tmp_path, feed(1), after).record("drift.values")
    assert record.blocks and words in record.message


@pytest.mark.parametrize(("identity", "blocks"), [("0%", True), ("2%", False), (True, False)])
def test_a_strict_identity_allows_no_handful(tmp_path, identity, blocks):
    contract = {"layers": {"parcels": {"id_column": "code", "drift": {"identity": identity}}}}
    after = TOWNS.changed("code", lambda code: f"new {code}", every=100)
    assert compared(tmp_path, TOWNS, after, contract).record("drift.identity").blocks == blocks


@pytest.mark.parametrize(("day", "identity", "blocks"), [(2, True, False), (1, True, True), (2, "30%", True)])
def test_a_feed_of_new_events_may_replace_its_ids(tmp_path, day, identity, blocks):
    def events(number, day):
        codes = [f"{number}-{n}" for n in range(300)]
        return feed(number, code=codes, seen=[f"2027-01-0{day}T03:00:00Z"] * 300)

    contract = {"layers": {"parcels": {"id_column": "code", "drift": {"identity": identity}}}}
    report = compared(tmp_path, events(1, 1), events(2, day), contract)
    assert report.record("drift.identity").blocks == blocks
    assert not report.record("drift.values").blocks


def test_the_message_and_the_findings_give_ids_and_both_values(tmp_path):
    contract = {"layers": {"parcels": {"id_column": "code"}}}
    report = compared(tmp_path, TOWNS, TOWNS.slipped("mayor"), contract)
    first, second = TOWNS["mayor"][:2]
    assert report.record("drift.values").message == (
        "mayor changed in 300 of 300 features; 300 now hold another feature's value, from 1 row below "
        f"(fid 1 (id 00000): mayor was {first!r} and is now {second!r})"
    )
    assert [one.id for one in report.findings["drift.values parcels"]] == TOWNS["code"]


@pytest.mark.parametrize("count", [8, 5000])
def test_features_without_any_unique_column_are_matched_by_place(tmp_path, count):
    plain = Towns(count).without("code", "name", "mayor", "founded", "population")
    plain = plain.changed("height", lambda metres: round(metres, -2) + 100)
    after = plain.changed("height", lambda metres: metres * 1000).changed("place", lambda xy: xy + 1e-7)
    report = compared(tmp_path, plain, after.rows(RANDOM.permutation(count)))
    assert report.record("drift.values").blocks
    assert report.changes["parcels"].went <= count / 500


def test_a_table_with_neither_key_nor_geometry_is_matched_by_row(gate):
    gate.send(100, columns={"owner TEXT": ["a", "b"] * 50}, geometry_type=None)
    faults = gate.faults(100, columns={"owner TEXT": ["a", "b"] * 30 + [""] * 40}, geometry_type=None)
    assert faults == {"drift.values": "error"}


PARCELS = parcel_shapes(np.arange(60), 60)
LINES = shapely.linestrings([shapely.get_coordinates(shape)[:5] for shape in PARCELS])


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (PARCELS, shapely.envelope(PARCELS), "lost much of their detail"),
        (PARCELS, shapely.buffer(PARCELS, 9, join_style="mitre"), "quite another area"),
        (LINES, shapely.reverse(LINES), "run the other way"),
        (LINES, shapely.segmentize(LINES, 3), None),
        (
            shapely.force_3d(LINES, np.arange(1, 61)),
            shapely.force_3d(LINES, np.arange(1, 61) * 3.28),
            "Z values",
        ),
    ],
)
def test_the_shapes_of_lines_and_polygons(tmp_path, before, after, words):
    old, new = (
        build(
            tmp_path / name,
            list(shapes),
            columns={"id INTEGER": range(0, 120, 2)},
            geometry_type="GEOMETRY",
            z=2,
        )
        for name, shapes in (("old.gpkg", before), ("new.gpkg", after))
    )
    record = check(new, baseline=old, levels=["drift"]).record("drift.values")
    assert record.blocks and words in record.message if words else record.status == "passed"


@pytest.mark.parametrize(
    ("values", "after", "blocks"),
    [
        ({"changed": "20%"}, UPDATES["revised"], True),
        ("20%", UPDATES["a few edits"], False),
        ({"changed": "20%", "volatile": ["Population"]}, UPDATES["revised"], False),
        ({"changed": "20%", "columns": {"population": "100%"}}, UPDATES["revised"], False),
        ({"columns": {"mayor": {"changed": "5%"}}}, UPDATES["a few edits"], True),
        ({"volatile": "population"}, FAULTS["from 1 row below"], False),
        ({"volatile": ["geom"]}, FAULTS["another feature's geometry"], False),
        ({"columns": {"population": "100%"}}, FAULTS["from 1 row below"], True),
        ({"volatile": ["populaton"]}, TOWNS, True),
    ],
)
def test_a_contract_says_what_may_change(tmp_path, values, after, blocks):
    contract = {"layers": {"parcels": {"id_column": "code", "drift": {"values": values}}}}
    assert compared(tmp_path, TOWNS, after, contract).passed is not blocks


@pytest.mark.parametrize(("lost", "severity"), [(True, "record"), ("5%", "record"), ("0%", "error")])
def test_lost_features_are_findings_at_their_old_places(tmp_path, lost, severity):
    contract = {"layers": {"parcels": {"id_column": "code", "drift": {"lost": lost}}}}
    report = compared(tmp_path, TOWNS, UPDATES["a few lost"], contract)
    assert report.record("drift.lost").severity == severity and report.passed == (severity == "record")
    found = {one.id: shapely.from_wkb(one.place).coords[0] for one in report.findings["drift.lost parcels"]}
    assert found == {TOWNS["code"][n]: tuple(TOWNS["place"][n]) for n in range(0, 300, 50)}


def test_new_features_at_the_end_do_not_hide_the_lost_ones(tmp_path):
    after = Towns(310).rows(range(300, 310))
    after = Towns(**{name: TOWNS[name][:290] + after[name] for name in TOWNS.columns})
    summary = compared(tmp_path, TOWNS, after.changed("place", lambda xy: xy + 1, every=9)).changes["parcels"]
    assert (summary.matched_by, summary.came, summary.went) == ("code", 10, 10)


def test_the_report_says_what_changed_and_the_manifest_holds_no_value(tmp_path):
    after = UPDATES["a few edits"].changed("place", lambda xy: xy + 50, every=299).rows(range(1, 300))
    report = compared(tmp_path, TOWNS, after)
    summary = report.changes["parcels"]
    assert (summary.came, summary.went, summary.changed, summary.moved) == (0, 1, 20, 1)
    assert (summary.went_at[0].id, summary.went_at[0].was_at) == ("00000", tuple(TOWNS["place"][0]))
    assert summary.moved_at[0].was_at == tuple(TOWNS["place"][299])
    (column,) = summary.columns
    assert (column.name, column.changed, column.examples[0].old) == ("mayor", 19, repr(TOWNS["mayor"][15]))
    assert "M. " not in report.manifest.model_dump_json()


@pytest.mark.parametrize(
    ("column", "severity"), [("population", "warning"), ("height", "error")], ids=["whole", "fractions"]
)
def test_real_may_become_integer_if_no_value_suffers(tmp_path, column, severity):
    old = TOWNS.write(tmp_path / "old.gpkg")
    new = TOWNS.changed(column, int).write(tmp_path / "new.gpkg", **{column: "INTEGER"})
    assert check(new, baseline=old, levels=["drift"]).record("drift.schema").severity == severity


@pytest.mark.parametrize(("held", "severity"), [(3, "warning"), (30, "error")])
def test_a_column_that_held_almost_nothing_may_go(tmp_path, held, severity):
    before = TOWNS.having(mayor=TOWNS["mayor"][:held] + [None] * (300 - held))
    assert compared(tmp_path, before, TOWNS.without("mayor")).record("drift.schema").severity == severity


@pytest.mark.parametrize(
    ("numbers", "blocks"),
    [
        (np.roll(np.arange(1000, 1300), 1), True),
        (np.roll(np.arange(1000, 1300), -1), True),
        (RANDOM.permutation(np.arange(1000, 1300)), True),
        (np.arange(1002, 1302), False),
        (np.arange(1050, 1350), False),
        ((np.arange(1000, 1300) * 1.01).round(), False),
        ((np.arange(1000, 1300) * RANDOM.normal(1, 0.01, 300)).round(), False),
    ],
)
def test_revised_numbers_that_land_on_each_others_values_have_not_changed_places(tmp_path, numbers, blocks):
    before, after = (
        TOWNS.having(population=(2.0 * one).tolist()) for one in (np.arange(1000, 1300), numbers)
    )
    assert compared(tmp_path, before, after).passed is not blocks


def test_long_gaps_that_were_filled_down(tmp_path):
    before = TOWNS.having(mayor=[None if n % 5 else one for n, one in enumerate(TOWNS["mayor"])])
    after = TOWNS.having(mayor=[TOWNS["mayor"][n - n % 5] for n in range(300)])
    assert (
        "240 had no value and now hold that of the row above"
        in compared(tmp_path, before, after).blocking[0].message
    )


def test_photos_that_were_cut_short(gate):
    gate.send(20, columns={"photo BLOB": [bytes([n]) * (300 + n) for n in range(20)]})
    report = gate.send(20, columns={"photo BLOB": [bytes([n]) * 255 for n in range(20)]})
    assert "was a blob of 300 bytes and is now a blob of 255" in report.record("drift.values").message
    assert not report.passed


def test_a_stray_line_is_not_the_length_of_a_polygon_layer(gate):
    gate.send([*PARCELS, LINES[0]], geometry_type="GEOMETRY")
    assert gate.faults(list(PARCELS), geometry_type="GEOMETRY") == {}
