"""The frames that a function is given, and the offending rows that it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import geopandas
import numpy as np
import pandas as pd

from airflow_gpkg_quality.errors import suggest
from airflow_gpkg_quality.geopackage.batches import Batch, read_batches
from airflow_gpkg_quality.geopackage.catalogue import Layer
from airflow_gpkg_quality.geopackage.package import Package
from airflow_gpkg_quality.geopackage.series import StoredColumn, free_name
from airflow_gpkg_quality.python_rules.functions import LONGEST_MESSAGE
from airflow_gpkg_quality.rules.base import CannotJudge

_FID, _MESSAGE = "fid", "message"


def attribute_names(layer: Layer) -> list[str]:
    return [column.name for column in layer.columns if column.name != layer.fid_column]


def frame_of(layer: Layer, batches: Iterable[Batch], columns: Sequence[str], *, geometry: bool) -> Any:
    """The batches as one frame whose index is the fid. With geometry it is a GeoDataFrame."""
    geometry = geometry and layer.geometry is not None
    fids, shapes = [np.empty(0, np.int64)], [np.empty(0, object)]
    cells: dict[str, list[Any]] = {name: [] for name in columns}
    for batch in batches:
        fids.append(batch.fids)
        if geometry:
            shapes.append(batch.geometries.shapes)
        for name, values in cells.items():
            values += batch.stored(column.name if (column := layer.column(name)) else name)
    index = pd.Index(np.concatenate(fids), name=_FID)
    series = {
        name: StoredColumn(cells.pop(name), column.type if (column := layer.column(name)) else None).series()
        for name in list(cells)
    }
    frame = pd.DataFrame(series, index=pd.RangeIndex(len(index)), copy=False).set_axis(index)
    if not geometry:
        return frame
    name = free_name(layer, "geometry")
    frame[name] = geopandas.array.GeometryArray(np.concatenate(shapes), layer.crs.proj)
    return geopandas.GeoDataFrame(frame, geometry=name)


class Layers(Mapping[str, Any]):
    """The delivery's layers by name, each read whole into a frame when it is first asked for."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._frames: dict[str, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return (layer.name for layer in self._package.catalogue.layers)

    def __len__(self) -> int:
        return len(self._package.catalogue.layers)

    def __contains__(self, name: object) -> bool:
        return self._package.catalogue.layer(str(name)) is not None

    def __getitem__(self, name: str) -> Any:
        if (layer := self._package.catalogue.layer(name)) is None:
            raise KeyError(f"there is no layer {name}; {suggest(name, self)}")
        if layer.fault:
            raise CannotJudge(f"the layer {layer.name} {layer.fault}")
        if layer.name not in self._frames:
            columns = attribute_names(layer)
            batches = read_batches(self._package.connection, layer, columns)
            self._frames[layer.name] = frame_of(layer, batches, columns, geometry=True)
        return self._frames[layer.name]


def offenders(returned: object, given: Any, usual: str) -> dict[int, str]:
    """Read what a function returned as a message for each fid. `given` is the index of its frame.

    A row without a message gets the `usual` one. Raises `CannotJudge` at whatever could be misread.
    """
    found: dict[int, list[str]] = {}
    for fid, message in _pairs(returned):
        if isinstance(fid, bool | np.bool_) or isinstance(message, bool | np.bool_):
            raise CannotJudge("it returned True and False; return the offending rows, as frame[is_wrong]")
        if not isinstance(fid, Integral):
            raise CannotJudge(f"it returned {fid!r:.80} in place of a fid")
        is_blank = message is None or message is pd.NA or (isinstance(message, float) and np.isnan(message))
        found.setdefault(int(fid), []).append(usual if is_blank else str(message) or usual)
    if len(strangers := pd.Index(list(found)).difference(given)):
        raise CannotJudge(
            f"it returned the fid {strangers[0]}, which is not among the rows that it was given"
        )
    return {fid: "; ".join(dict.fromkeys(texts))[:LONGEST_MESSAGE] for fid, texts in found.items()}


def _pairs(returned: object) -> Iterable[tuple[Any, Any]]:
    if isinstance(returned, pd.DataFrame):
        messages = returned[_MESSAGE] if _MESSAGE in returned else [None] * len(returned)
        return zip(_fids(returned), messages, strict=True)
    if isinstance(returned, pd.Series):
        if returned.name == _FID:
            return ((fid, None) for fid in returned)
        return zip(_fids(returned), returned, strict=True)
    if isinstance(returned, Mapping):
        return returned.items()
    if isinstance(returned, Iterable) and not isinstance(returned, str | bytes):
        return (
            tuple(one) if isinstance(one, tuple | list) and len(one) == 2 else (one, None) for one in returned
        )
    raise CannotJudge(f"it returned {returned!r:.80}; return the offending rows, or [] if there are none")


def _fids(rows: Any) -> Iterable[Any]:
    """A merge numbers rows anew, and those numbers would be taken for the fids of other rows."""
    if _FID in rows.index.names:
        return list(rows.index.get_level_values(_FID))
    if isinstance(rows, pd.DataFrame) and _FID in rows:
        return list(rows[_FID])
    if len(rows):
        raise CannotJudge(
            "the rows that it returned have lost their fids; keep the index called fid, "
            "or call reset_index() before a merge and keep that column"
        )
    return ()
