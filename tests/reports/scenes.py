"""Deliveries and runs that the tests of several kinds of report share."""

import re
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import numpy as np
import shapely

from airflow_gpkg_quality.manifest import Run
from airflow_gpkg_quality.reports.packing import unpack
from tests.builder import build, contract, square

BOWTIE = "POLYGON ((450500 200500, 450520 200520, 450520 200500, 450500 200520, 450500 200500))"
HOSTILE = "</script><img src=//example.org/x onerror=alert(1)><!--<script>'\"&{{7*7}}"
CONTRACT = contract(
    id_column="id", columns={"area": {"range": {"value": [1, 100], "reason": "Survey limits"}}}
)
FIRST_NIGHT = datetime(2025, 3, 1, 2, tzinfo=UTC)


def faulty(path, **options):
    """Five parcels. The second has a bad area, and the fifth is a bowtie, far from the others."""
    columns = {"id INTEGER": [101, 102, 103, 104, 2**53 + 1], "area REAL": [5, -1, 5, 5, 5]}
    return build(path, [*map(square, range(4)), BOWTIE], columns=columns, **options)


def hostile(path):
    """Returns its contract. Markup is in the layer's name, a column's name, a value, an id and a reason."""
    build(path, 2, layer=HOSTILE, columns={"id TEXT": [HOSTILE, "b"], '"<b>x</b>" TEXT': [HOSTILE, "ok"]})
    rule = {"allowed": {"value": ["ok"], "reason": HOSTILE}}
    return contract(HOSTILE, id_column="id", columns={"<b>x</b>": rule}) | {"steward": HOSTILE}


def grid(path, side, *, bad=0, keep=lambda column, row: True):
    """A square of parcels, of which the first `bad` have a bad area."""
    path.unlink(missing_ok=True)
    cells = [(column, row) for row in range(side) for column in range(side) if keep(column, row)]
    boxes = [
        shapely.box(450_000 + 10 * x, 200_000 + 10 * y, 450_010 + 10 * x, 200_010 + 10 * y) for x, y in cells
    ]
    areas = [-1 if index < bad else 5 for index in range(len(cells))]
    return build(path, boxes, columns={"id INTEGER": [y * side + x for x, y in cells], "area REAL": areas})


def night(number, hour=0):
    """The arguments that make a check or a publication the run of that night."""
    now = FIRST_NIGHT + timedelta(days=number, hours=hour)
    return {"now": now, "run": Run(id=f"night-{number}-{hour}", at=now), "workers": 1}


class _Reader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.words = [], []

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if not self.cdata_elem:
            self.words.append(data)


def _read(page):
    reader = _Reader()
    reader.feed(page.read_text("utf-8"))
    return reader


def text_of(page):
    """What a reader without JavaScript sees, with single spaces."""
    return " ".join(" ".join(_read(page).words).split())


def tags_of(page):
    return _read(page).tags


def _packed(page, name):
    text = re.search(f'id="{name}-data">(.*?)</script>', page.read_text("utf-8"))[1]
    return unpack(text) if text else []


def groups_of(page):
    """The page's groups of findings, each with its columns."""
    return [
        group | columns
        for group, columns in zip(_packed(page, "run")["groups"], _packed(page, "findings"), strict=True)
    ]


def layers_of(page):
    return _packed(page, "map")


def holed(path, side=3, vertices_apart=None, **options):
    """Squares of 1 km. A gap of 16 by 22 m lies where the first four meet, at (451000, 201000)."""
    hole = shapely.box(450_992, 200_989, 451_008, 201_011)
    x, y = np.meshgrid(450_000 + 1000 * np.arange(side), 200_000 + 1000 * np.arange(side))
    squares = shapely.difference(shapely.box(x, y, x + 1000, y + 1000).ravel(), hole)
    squares = shapely.segmentize(squares, vertices_apart) if vertices_apart else squares
    build(path, list(squares), columns={"id TEXT": [f"P{n}" for n in range(side * side)]}, **options)
    return contract(id_column="id", topology={"gaps": True})
