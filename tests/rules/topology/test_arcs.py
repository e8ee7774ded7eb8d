"""Arcs are judged to within the tolerance, at any radius."""

import struct

import numpy as np
import pytest
import shapely

from airflow_gpkg_quality.geopackage.geometry import Geometries, curves
from airflow_gpkg_quality.rules.base import CannotJudge
from airflow_gpkg_quality.rules.topology.measures import find_defects
from tests.blobs import circle, container, header, string


def on(degrees, radius):
    return 420_000 + radius * np.cos(np.radians(degrees)), 120_000 + radius * np.sin(np.radians(degrees))


def parcel(arc, *rest):
    return container(10, container(9, string(8, *arc), string(2, arc[-1], *rest, arc[0])))


def counts(wkbs, *rules, metres=0.01):
    geometries = Geometries([header() + wkb for wkb in wkbs])
    return [
        len(one.findings) for one in find_defects(geometries, rules, crs=27700, tolerance_m=metres).values()
    ]


@pytest.mark.parametrize("radius", [1, 25, 2000])
@pytest.mark.parametrize(("shift", "expected"), [(0, [0, 0]), (-0.009, [0, 0]), (-0.011, [2, 0])])
def test_an_arc_that_a_neighbour_splits(radius, shift, expected):
    def outside(*angles):
        return parcel(
            [on(a, radius + shift) for a in angles], on(angles[-1], 2 * radius), on(angles[0], 2 * radius)
        )

    inner = parcel([on(angle, radius) for angle in (0, 15, 30)], on(0, 0))
    assert counts([inner, outside(13, 5, 0), outside(30, 20, 13)], "overlaps", "gaps") == expected


def test_an_arc_that_both_neighbours_have_is_shared_exactly():
    arc = [on(angle, 300) for angle in (3, 11, 40)]
    pair = [parcel(arc, on(0, 0)), parcel(arc[::-1], on(20, 900))]
    assert counts(pair, "overlaps", "gaps", "mismatched_edges", metres=0) == [0, 0, 0]


@pytest.mark.parametrize("bearing", [0, 2, 45, 91])
@pytest.mark.parametrize(("depth", "count"), [(0.009, 0), (0.011, 1)])
def test_circles_that_overlap(bearing, depth, count):
    discs = [container(10, circle(*centre, 500)) for centre in (on(0, 0), on(bearing, 1000 - depth))]
    assert counts(discs, "overlaps") == [count]


@pytest.mark.parametrize(("short", "ends"), [(0.009, 1), (0.011, 2)])
def test_a_line_that_ends_on_an_arc(short, ends):
    assert counts([circle(*on(0, 0), 500), string(2, on(2, 600), on(2, 500 + short))], "dangles") == [ends]


@pytest.mark.parametrize(("width", "count"), [(0.009, 1), (0.011, 0)])
def test_a_curved_sliver(width, count):
    inner, outer = [on(a, 500) for a in (0, 1, 3)], [on(a, 500 + width) for a in (9, 4, -7)]
    strip = container(10, circle(*on(0, 0), 500 + width), string(8, on(3, 500), on(183, 500), on(3, 500)))
    assert counts([string(2, *inner, *outer), strip], "slivers") == [count]


def test_a_line_that_only_its_chords_would_cross():
    arc = [on(angle, 500) for angle in (0, 45, 90)]
    line = container(9, string(8, *arc), string(2, arc[-1], on(0, 0), on(2, 499.98)))
    assert counts([line], "self_intersections") == [0]


def test_too_many_chords_are_refused():
    with pytest.raises(CannotJudge, match="raise tolerance_m"):
        counts([container(10, circle(0, 0, 1e5))], "overlaps", metres=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_chords_follow_the_arcs_that_gdal_draws(seed):
    points = np.random.default_rng(seed).uniform(0, 50, (5, 4))
    wkbs = [
        string(8, *points[:, :2]),
        container(3011, string(3008, *points)),
        struct.pack(">BII", 0, 1008, 5) + points[:, :3].astype(">f8").tobytes(),
        string(8, (0, 0), (1, 1), (3, 3)),
        string(8, (0, 0), (0, 0), (0, 0)),
    ]
    chords = curves.Chords([header() + wkb for wkb in wkbs], lambda x, _: np.full(len(x), 0.01))
    apart = shapely.hausdorff_distance(
        Geometries(chords.blobs()).shapes[:4], shapely.from_wkb(curves.linearise(wkbs[:4], 0.3))
    )
    assert apart.max() < 0.0101
