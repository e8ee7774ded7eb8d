"""The shortcuts by layout, held to the plain way of judging one text at a time."""

import random
import re
import sys
import warnings

import pytest

from airflow_gpkg_quality import check
from airflow_gpkg_quality.geopackage.layouts import Layouts, treats_digits_alike
from airflow_gpkg_quality.geopackage.values import Values, parse_instant
from tests.builder import build, contract

PIECES = [
    *"ab019-[]^(){},.*?|$\\ ",
    r"\d",
    r"\w",
    r"\1",
    r"\x31",
    "[0-9]",
    "0-9",
    "{2}",
    "(?:",
    "(?x)",
    "(?#",
]


def layout(text):
    return re.sub("[0-9]", "0", text)


def test_layouts_are_those_of_each_text():
    chance = random.Random(0)
    for _ in range(3000):
        texts = [
            "".join(chance.choices("07\0é٣", k=chance.randint(0, 2))) for _ in range(chance.randint(1, 4))
        ]
        layouts = Layouts(texts)
        assert layouts.each == list(map(layout, texts))
        assert layouts.distinct == set(map(layout, texts))


def test_a_pattern_that_treats_digits_alike_matches_a_text_as_it_matches_its_layout():
    chance, accepted = random.Random(0), 0
    for _ in range(20_000):
        pattern = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        if not treats_digits_alike(pattern):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                search = re.compile(pattern).search
        except re.error:
            continue
        accepted += 1
        for text in ("".join(chance.choices("ab0129-{},]", k=chance.randint(1, 4))) for _ in range(20)):
            assert bool(search(text)) == bool(search(layout(text))), (pattern, text)
    assert accepted > 1000


@pytest.mark.parametrize("pattern", [r"^\d{1,12}$", r"^[A-Z]{2}[0-9]{4}$", r"^(?:\d+-)?[0-9a-f]+$"])
def test_the_usual_patterns_of_ids_treat_digits_alike(pattern):
    assert treats_digits_alike(pattern)


@pytest.mark.parametrize(("pattern", "odd"), [(r"^\d{3}$", "1234"), (r"^[0-8]+$", "119"), (r"^(.)\1", "121")])
def test_one_odd_value_among_many_alike_is_found(path, pattern, odd):
    build(path, 41, columns={"code TEXT": ["112"] * 40 + [odd]})
    report = check(path, contract(columns={"code": {"pattern": pattern}}))
    assert report.record("column.pattern").count == 1


@pytest.mark.parametrize(
    "sound", ["2024-02-29", "0001-12-31T23:59:59Z", "2023-02-28 19:50:50", "1900-02-28T20:00:00.000Z"]
)
def test_instants_are_recognised_as_each_would_be(sound):
    digits = [place for place, character in enumerate(sound) if character.isdigit()]
    for place in digits:
        for digit in "0123456789":
            texts = ["2020-01-01" + sound[10:], sound[:place] + digit + sound[place + 1 :]]
            assert Values.of(texts).are_instants == all(map(parse_instant, texts)), texts


def test_every_kind_of_white_space_may_start_a_blank():
    spaces = [chr(code) for code in range(sys.maxunicode) if not chr(code).strip()]
    assert all(Layouts(["a", space, "b"]).may_be_blank for space in ["", *spaces])
    assert not Layouts(["a b", "Åre ", "7"]).may_be_blank


def test_a_nul_within_a_text_is_told_from_the_separators():
    assert [Layouts(texts).hold_nul for texts in (["a", "", "b"], ["a", "b\0"])] == [False, True]
