"""What all the relations between a layer's features and another layer's have in common."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from airflow_gpkg_quality.contract.relations import RelationSetting
from airflow_gpkg_quality.geopackage.batches import Batch
from airflow_gpkg_quality.geopackage.geometry import Geometries, Kind, Vertices
from airflow_gpkg_quality.geopackage.geometry.arrays import Bools, Ints
from airflow_gpkg_quality.rules.base import CannotJudge, NotApplicable, Scan, Tally, Target
from airflow_gpkg_quality.rules.layer import between
from airflow_gpkg_quality.rules.relations.base import CrossLayerRule, once_a_check
from airflow_gpkg_quality.rules.relations.keys import keys_of
from airflow_gpkg_quality.rules.relations.other_layer import OtherRows, read_other
from airflow_gpkg_quality.rules.relations.other_shapes import other_geometries, require_geometry
from airflow_gpkg_quality.rules.relations.sizes import tolerance
from airflow_gpkg_quality.spatial.linework import Comparable, line_ends, paths_of_kind
from airflow_gpkg_quality.spatial.scale import MetricScale

T = TypeVar("T")
# By relation: what a feature does when it passes, and what features do when they fail.
_WORDS = {
    "within": ("lies within", "are not within"),
    "intersects": ("intersects", "do not intersect"),
    "avoids": ("avoids", "do not avoid"),
    "covered_by": ("is covered by", "are not covered by"),
    "covers": ("covers", "are not covered by"),
    "inside": ("lies properly inside", "are not properly inside"),
    "contains": ("contains", "do not contain"),
}
_KINDS = {
    "points": (Kind.POINT,),
    "lines": (Kind.LINE,),
    "polygons": (Kind.SHELL, Kind.HOLE),
    "points or lines": (Kind.POINT, Kind.LINE),
    "geometries": (Kind.POINT, Kind.LINE, Kind.SHELL, Kind.HOLE),
}
_NEEDED_FOR = {"boundary": "polygons", "ends": "lines"}


def chosen_paths(geometries: Geometries, part: str | None, kind: str) -> Vertices:
    """Return the boundaries or the ends of the features or, without a `part`, the features of that kind."""
    if part == "ends":
        return line_ends(geometries.vertices)
    return paths_of_kind(geometries.vertices, *_KINDS[_NEEDED_FOR.get(part or "", kind)])


def lacks(name: object, part: str | None, kind: str) -> CannotJudge:
    """Word the error for a layer that has geometries, but none that the rule can look at."""
    advice = "; for the outlines of polygons, write part: boundary" if "lines" in kind and not part else ""
    return CannotJudge(f"{name} has no {_NEEDED_FOR.get(part or '', kind)}, which this rule needs{advice}")


class Relation(CrossLayerRule[T, Tally]):
    """One entry under `relations`. Subclasses write `fetch` and `measure`."""

    id = "relation.NAME"
    level = "topology"
    unit = "features"
    needs_crs = True
    # Unless the setting names a part, the rule looks at our features of this kind: a key of `_KINDS`.
    looks_at = "geometries"

    def __init__(self, target: Target, name: str, setting: RelationSetting) -> None:
        self.setting, self.metres, self.scale = setting, 0.0, MetricScale(target.layer.crs.proj)
        self.offence = f"{_WORDS[setting.relation][1]} {self._other_in_words}"
        if setting.part:
            self.unit = "boundaries" if setting.part == "boundary" else "lines have ends that"
        super().__init__(target, setting, setting.key)
        self.name = f"relation.{name}"

    @property
    def _other_in_words(self) -> str:
        setting = self.setting
        other = f"the {setting.other.part} of {setting.other}" if setting.other.part else str(setting.other)
        return f"{between(*setting.count)} of {other}" if setting.count else other

    @property
    def expectation(self) -> str:
        setting = self.setting
        matched = " and ".join(f"{theirs} equals its {ours}" for ours, theirs in setting.key.items())
        subject = {None: "feature", "boundary": "feature's boundary", "ends": "end of a line"}[setting.part]
        return (
            ("The layer" if setting.covers else f"Each {subject}")
            + f" {_WORDS[setting.relation][0]} {self._other_in_words}"
            + (f", where {matched}" if matched else "")
            + (
                f", apart from {setting.allow.replace('end_to_end', 'meeting end to end')}"
                if setting.allow
                else ""
            )
            + (f", give or take {setting.tolerance_m:g} m" if setting.tolerance_m else "")
            + (f", by more than {setting.clearance_m:g} m" if setting.clearance_m is not None else "")
        )

    def read_theirs(self) -> OtherRows:
        """Read the other layer's rows, and settle the tolerance."""
        require_geometry(self.target)
        setting = self.setting
        self.rows = read_other(self.target, setting.other, list(setting.key.values()), geometry=True)
        stated = setting.tolerance_m if setting.clearance_m is None else setting.clearance_m
        self.metres = tolerance(self.scale, stated)
        self.is_own_layer = not setting.other.file and self.rows.layer.name == self.target.layer.name
        self.their_fids = np.array(self.rows.fids if self.is_own_layer else [], np.int64)
        self.their_keys = (
            keys_of(*(self.rows.cells[name] for name in setting.key.values())) if setting.key else None
        )
        return self.rows

    def their_geometries(self, *, wrap: bool = True) -> Geometries:
        """Read the other layer, in our CRS and with arcs as fine chords."""
        target, other, rows = self.target, self.setting.other, self.read_theirs()
        key = "geometries", target.layer.name, id(rows), other.crs, wrap
        return once_a_check(target, key, lambda: other_geometries(target, other, rows, wrap=wrap))

    def their_paths(self, geometries: Geometries, kind: str) -> Vertices:
        """Choose what the rule compares with. A layer that has nothing of the kind is the wrong layer."""
        other = self.setting.other
        paths = chosen_paths(geometries, other.part, kind)
        if geometries.present.any() and not len(paths.rows):
            raise lacks(other, other.part, kind)
        return paths

    def comparable(self, fids: Ints, keys: Sequence[Hashable] | None) -> Comparable | None:
        """Say which pairs of our rows and theirs count: those with equal keys, and no row with itself."""
        if keys is None and not self.is_own_layer:
            return None
        their_keys = self.their_keys or ()

        def counts(ours: Ints, theirs: Ints) -> Bools:
            kept = fids[ours] != self.their_fids[theirs] if self.is_own_layer else np.ones(len(ours), bool)
            if keys is not None:
                pairs = zip(ours.tolist(), theirs.tolist(), strict=True)
                same = (keys[one] is not None and keys[one] == their_keys[other] for one, other in pairs)
                kept &= np.fromiter(same, bool, len(ours))
            return np.asarray(kept)

        return counts

    def our_keys(self, batch: Batch) -> Sequence[Hashable] | None:
        return keys_of(*map(batch.stored, self.columns)) if self.columns else None

    def merge(self, partials: list[Tally], scan: Scan) -> Tally:
        tally = Tally.merged(partials)
        if tally.details.get("passed_over") and not tally.checked:
            raise lacks(self.target.layer.name, self.setting.part, self.looks_at)
        if self.setting.avoids and not self.rows.fids:
            raise NotApplicable(f"{self.setting.other} has no rows to avoid")
        tally.details |= {"other_features": len(self.rows.fids), "tolerance_m": self.metres}
        return tally


def passed_over(geometries: Geometries, paths: Vertices) -> dict[str, Any]:
    """Count, for a record's details, the features that have nothing of the kind that the rule looks at."""
    return {"passed_over": int(geometries.present.sum()) - len(paths.first_rings)}
