"""The functions under a layer's `python`, as rules."""

from __future__ import annotations

import inspect
from collections.abc import Hashable, Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from airflow_gpkg_quality.contract.extensions import Extension
from airflow_gpkg_quality.contract.files import placed
from airflow_gpkg_quality.findings import Finding
from airflow_gpkg_quality.geopackage.batches import Selection
from airflow_gpkg_quality.python_rules.functions import FunctionRule
from airflow_gpkg_quality.python_rules.settings import PythonSetting, prepare
from airflow_gpkg_quality.rules.base import Sample, Scan, Tally, Target, WaivedBy
from airflow_gpkg_quality.rules.relations.base import spelt_as_in


class Python(FunctionRule):
    """A function finds no offending row. Each that it returns is a finding, with the function's message."""

    id = "python.NAME"
    options: PythonSetting

    def __init__(self, target: Target, name: str, setting: PythonSetting, kept: dict[Hashable, Any]) -> None:
        """`kept` holds the last whole frame, which the layer's next function may be able to use."""
        super().__init__(target, setting, f"python.{name}", setting._function)
        self.offence, self._kept = f"break the rule {name}", kept
        self.seconds = setting.timeout_s or self.seconds
        self.needs_columns = tuple(map(target.column, setting.columns or ()))
        if not setting.batches:
            # One at a time, so that the layer is in memory only once.
            self.group = Python
        elif not (setting.takes_layers and target.scope == "incremental"):
            self.shown_by_sample = Sample.ESTIMATES

    @classmethod
    def plan(cls, target: Target) -> Iterable[Self]:
        kept: dict[Hashable, Any] = {}
        settings: dict[str, PythonSetting] = getattr(target.layer_contract, "python", {})
        return [cls(target, name, setting, kept) for name, setting in settings.items()]

    @property
    def expectation(self) -> str:
        docstring = inspect.getdoc(self.function) if inspect.isfunction(self.function) else None
        return docstring.splitlines()[0].rstrip(".") if docstring else f"{self.value} finds no row"

    @property
    def waived_by(self) -> WaivedBy:
        return WaivedBy.VALUE_AND_SHAPE if self.options.geometry else WaivedBy.VALUE

    def waived_columns(self, message: str) -> list[str]:
        return list(self.needs_columns)

    def evaluate(self, scan: Scan) -> Tally:
        from airflow_gpkg_quality.python_rules import frames  # GeoPandas takes half a second to import.

        setting, layer = self.options, self.target.layer
        columns = frames.attribute_names(layer) if setting.columns is None else setting.columns
        chosen = Selection() if self.shown_by_sample is Sample.IGNORED else scan.selection
        batches = self.target.batches(
            [spelt_as_in(layer, name) for name in columns],
            fids=chosen.fids,
            where=(*chosen.where, setting.where),
            geometry=setting.geometry,
        )
        layers = [frames.Layers(self.target.package)] if setting.takes_layers else []

        def judge(frame: Any) -> Tally:
            index = frame.index
            returned = self.call(frame, *layers, **setting.parameters) if len(index) else []
            messages = frames.offenders(returned, index, f"{self.value} returned it")
            return Tally(len(index), self._findings(messages))

        if setting.batches:
            each = (frames.frame_of(layer, [batch], columns, geometry=setting.geometry) for batch in batches)
            return Tally.merged(map(judge, each))
        if (key := (setting.where, setting.columns, setting.geometry)) not in self._kept:
            self._kept.clear()
            self._kept[key] = frames.frame_of(layer, batches, columns, geometry=setting.geometry)
        return judge(self._kept[key].copy())

    def _findings(self, messages: dict[int, str]) -> Iterator[Finding]:
        for batch in self.target.batches(fids=sorted(messages)):
            yield from batch.findings(range(len(batch)), map(messages.__getitem__, batch.fids.tolist()))


EXTENSION = Extension(
    Annotated[dict[str, PythonSetting], BeforeValidator(placed)], [Python], default={}, prepare=prepare
)
