"""Turn arcs into straight segments, since GEOS cannot judge a curve."""

import sqlite3
import struct
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from airflow_gpkg_quality.geopackage.crs import Crs
from airflow_gpkg_quality.geopackage.geometry.arrays import Floats
from airflow_gpkg_quality.geopackage.geometry.layout import Layout
from airflow_gpkg_quality.geopackage.geometry.vertices import Vertices, offsets_of, spread
from airflow_gpkg_quality.geopackage.geometry.wkb import BARE_HEADER, CIRCULARSTRING, LINESTRING, Kind
from airflow_gpkg_quality.geopackage.writing import Writer, create_geopackage

STEP_DEGREES = 4.0


def linearise(wkbs: Sequence[bytes | None], step_degrees: float = STEP_DEGREES) -> list[bytes | None]:
    """The WKB of each geometry with arcs as chords, and without M; None where GDAL refuses it."""
    import pyogrio
    import pyogrio.raw

    # pyogrio linearises only what it reads, so the geometries travel in a GeoPackage in memory.
    with closing(sqlite3.connect(":memory:")) as carrier:
        create_geopackage(carrier)
        Writer(carrier).add_layer("curves", ["fid INTEGER PRIMARY KEY"], Crs())
        carrier.executemany(
            "INSERT INTO curves (geom) VALUES (?)", [(wkb and BARE_HEADER + wkb,) for wkb in wkbs]
        )
        carrier.commit()
        image = carrier.serialize()
    option = "OGR_ARC_STEPSIZE"
    previous = pyogrio.get_gdal_config_option(option)
    pyogrio.set_gdal_config_options({option: step_degrees})
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(pyogrio.raw.read(image, layer="curves")[2])
    finally:
        pyogrio.set_gdal_config_options({option: previous})


class Chords:
    """The arcs in some blobs, cut into chords that stray no farther than `stray` allows at an x and y.

    GDAL takes one angle for all arcs, so its chords stray in step with the radius. Here the stored points
    are kept, and an arc gets the same vertices whichever way it runs.
    """

    def __init__(self, blobs: Sequence[bytes | None], stray: Callable[[Floats, Floats], Floats]) -> None:
        self._layout = layout = Layout(blobs)
        self._runs = runs = layout.runs.select(layout.runs.kinds == Kind.ARCS)
        stored = Vertices.read(layout.buffer, runs)
        self._offsets, self._points = stored.offsets, stored.x + 1j * stored.y
        firsts = spread(stored.offsets[:-1], runs.counts // 2, 2)
        start, middle, end = (self._points[firsts + step] for step in range(3))
        backwards = end < start
        start, end = np.where(backwards, end, start), np.where(backwards, start, end)
        with np.errstate(all="ignore"):
            # Each half turns through twice the angle at the third point. No centre is needed, which would
            # be far away and inexact for an arc that is nearly straight.
            angles = np.array([(middle - end) / (start - end), (end - start) / (middle - start)])
            turns = np.where(angles.imag.all(axis=0), 2 * np.angle(angles), 0)
            turns[:, (start == end) & (start != middle)] = np.pi
            radii = np.abs([middle - start, end - middle]) / np.abs(2 * np.sin(turns / 2))
            steps = np.fmin(np.sqrt(8 * stray(middle.real, middle.imag) / radii), np.radians(STEP_DEGREES))
            counts = np.where(np.isfinite(radii), np.ceil(np.abs(turns) / steps), 1).clip(1, 2**31)
        # These have an entry for each stored point, about the half arc that starts there.
        self._turns, self._backwards = np.zeros(len(stored.x)), np.zeros(len(stored.x), dtype=bool)
        self._counts = np.ones(len(stored.x), np.int64)
        halves = firsts + np.array([backwards, ~backwards])
        self._turns[halves], self._backwards[halves], self._counts[halves] = turns, backwards, counts
        self.counts_by_row = np.bincount(runs.rows.repeat(runs.counts), self._counts, len(blobs))

    def blobs(self) -> list[bytes]:
        """The blobs with a line in place of each circular string. Z and M change evenly along an arc."""
        runs, buffer, points = self._runs, self._layout.buffer, self._vertices()
        offsets, copied = offsets_of(self._counts)[self._offsets].tolist(), buffer.starts.tolist()
        pieces: list[list[bytes]] = [[] for _ in copied]
        for run, (row, at, count, _, width, big) in enumerate(
            zip(*(one.tolist() for one in runs), strict=True)
        ):
            order, first = "<>"[big], self._offsets[run]
            line = np.frombuffer(buffer.data, f"{order}f8", count * width, at).reshape(count, width)
            steps = offsets_of(self._counts[first : first + count])
            stored, line = line, line.repeat(np.diff(steps), axis=0)
            for ordinate in range(2, width):
                line[:, ordinate] = np.interp(np.arange(len(line)), steps[:-1], stored[:, ordinate])
            line[:, :2] = points[offsets[run] : offsets[run + 1]]
            code = struct.unpack_from(f"{order}I", buffer.data, at - 8)[0] - CIRCULARSTRING + LINESTRING
            opening = struct.pack(f"{order}2I", code, len(line))
            pieces[row] += buffer.data[copied[row] : at - 8], opening, line.tobytes()
            copied[row] = at + 8 * width * count
        rests = (buffer.data[start:end] for start, end in zip(copied, buffer.ends.tolist(), strict=True))
        return [b"".join([*some, rest]) for some, rest in zip(pieces, rests, strict=True)]

    def _vertices(self) -> Floats:
        """The x and y of all the lines, end to end."""
        points, steps = self._points.repeat(self._counts), spread(np.zeros_like(self._counts), self._counts)
        new = np.flatnonzero(steps)
        half = np.arange(len(self._counts)).repeat(self._counts)[new]
        backwards, counts, angles = self._backwards[half], self._counts[half], self._turns[half] / 2
        start, end = self._points[half + backwards], self._points[half + ~backwards]
        shares = np.where(backwards, counts - steps[new], steps[new]) / counts
        lengths = np.sin(shares * angles) / np.sin(angles)
        points[new] = start + (end - start) * lengths * np.exp(1j * (shares - 1) * angles)
        return np.column_stack([points.real, points.imag])
