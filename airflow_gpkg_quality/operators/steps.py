"""Clip, dissolve, simplify and repair as tasks. The manual's page on steps describes their arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context

from airflow_gpkg_quality.operators.arguments import given, number, templatable
from airflow_gpkg_quality.operators.base import GpkgOperator
from airflow_gpkg_quality.text import log_safe

if TYPE_CHECKING:
    from airflow_gpkg_quality.steps.result import StepResult

# The XCom that holds a summary of what the step did.
STEP_KEY = "gpkg_step"


class GpkgStepOperator(GpkgOperator):
    """Write a changed copy of `source` to `target`, and return the target's address.

    :param ledger: Where every id that was changed is recorded. By default, in the run folder.
    """

    template_fields: Sequence[str] = ("source", "target", "layer", "ledger", *GpkgOperator.template_fields)
    ui_color = "#e1f5fe"
    # A target that an earlier run left must not be published in place of this run's.
    vetoes_publication = True

    def __init__(
        self,
        *,
        source: Any,
        target: Any,
        layer: Any = None,
        id_column: str | None = None,
        ledger: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.source = templatable(source)
        self.target = templatable(target)
        self.layer = layer
        self.id_column = id_column
        self.ledger = templatable(ledger)

    def perform(self, context: Context) -> str:

        source, target = given("source", self.source), given("target", self.target)
        ledger = self.ledger or self.create_run_folder(context, self.dataset or self.dag_id) / "step.json"
        done = self.run_step(source, target, layer=self.layer, id_column=self.id_column, ledger=ledger)
        self.remember(step=done)
        for line in (*done.summary().splitlines(), f"Every id is in {ledger}"):
            self.log.info("%s", log_safe(line))
        context["ti"].xcom_push(STEP_KEY, done.model_dump(mode="json"))
        return done.target

    def run_step(self, source: Any, target: Any, **common: Any) -> StepResult:
        raise NotImplementedError

    def get_openlineage_facets_on_start(self, *, succeeded: bool = False) -> Any:
        from airflow_gpkg_quality.operators.lineage.tasks import step_lineage

        return step_lineage((self.source, getattr(self, "boundary", None)), self.result.step)


class GpkgClipOperator(GpkgStepOperator):
    """Cut a layer to a `box`, or to the polygons of a `boundary` in any CRS."""

    template_fields: Sequence[str] = (
        "box",
        "box_crs",
        "boundary",
        "boundary_layer",
        *GpkgStepOperator.template_fields,
    )

    def __init__(
        self,
        *,
        box: Any = None,
        box_crs: Any = None,
        boundary: Any = None,
        boundary_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.box = box
        self.box_crs = box_crs
        self.boundary = templatable(boundary)
        self.boundary_layer = boundary_layer

    def run_step(self, source: Any, target: Any, **common: Any) -> StepResult:
        from airflow_gpkg_quality.steps.clip import clip

        box = self.box.strip("[]() ").split(",") if isinstance(self.box, str) else self.box
        return clip(
            source,
            target,
            box=None if box is None else [number("box", side, float) for side in box],
            box_crs=self.box_crs,
            boundary=self.boundary,
            boundary_layer=self.boundary_layer,
            **common,
        )


class GpkgDissolveOperator(GpkgStepOperator):
    """Merge the rows that have the same values in the columns `by`."""

    template_fields: Sequence[str] = ("by", *GpkgStepOperator.template_fields)

    def __init__(self, *, by: Any = (), aggregations: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.by = by
        self.aggregations = aggregations

    def run_step(self, source: Any, target: Any, **common: Any) -> StepResult:
        from airflow_gpkg_quality.steps.dissolve import dissolve

        return dissolve(source, target, by=self.by, aggregations=self.aggregations, **common)


class GpkgSimplifyOperator(GpkgStepOperator):
    """Remove vertices. Shared edges stay shared, unless `method` is "feature"."""

    template_fields: Sequence[str] = ("tolerance_m", "method", *GpkgStepOperator.template_fields)

    def __init__(self, *, tolerance_m: Any, method: Any = "shared", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.tolerance_m = tolerance_m
        self.method = method

    def run_step(self, source: Any, target: Any, **common: Any) -> StepResult:
        from airflow_gpkg_quality.steps.simplify import simplify

        tolerance_m = number("tolerance_m", self.tolerance_m, float)
        return simplify(source, target, tolerance_m=tolerance_m, method=self.method, **common)


class GpkgRepairOperator(GpkgStepOperator):
    """Make invalid geometries valid or, by `method`, mend a coverage or a network within `tolerance_m`."""

    template_fields: Sequence[str] = ("tolerance_m", "method", *GpkgStepOperator.template_fields)

    def __init__(
        self,
        *,
        method: Any = "structure",
        tolerance_m: Any = None,
        level_column: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.method = method
        self.tolerance_m = tolerance_m
        self.level_column = level_column

    def run_step(self, source: Any, target: Any, **common: Any) -> StepResult:
        from airflow_gpkg_quality.steps.repair import repair

        tolerance_m = None if self.tolerance_m is None else number("tolerance_m", self.tolerance_m, float)
        return repair(
            source,
            target,
            method=self.method,
            tolerance_m=tolerance_m,
            level_column=self.level_column,
            **common,
        )
