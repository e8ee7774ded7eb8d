"""A diff for people to read, and for programs."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_gpkg_quality.diff.compare import Comparison
from airflow_gpkg_quality.diff.model import Diff, FeatureChange, LayerDiff, SchemaChange
from airflow_gpkg_quality.text import log_safe, printable

_MARKS = {"added": "+", "removed": "-", "changed": "~"}


def as_text(diff: Diff) -> str:
    lines = [f"--- {diff.old}", f"+++ {diff.new}"]
    for layer in diff.layers:
        lines += _layer_lines(layer)
    lines.append("No differences." if diff.identical else "The files differ.")
    # Names and values come from the files, and must not be able to forge a line or drive the terminal.
    return "\n".join(map(log_safe, lines))


def _layer_lines(layer: LayerDiff) -> Iterator[str]:
    sizes = " -> ".join(f"{count:,}" for count in (layer.old_count, layer.new_count) if count is not None)
    matched = f", matched by {layer.id_column}" if layer.id_column and "changed" in layer.status else ""
    yield f"{layer.name}: {layer.status}" + (f" ({sizes} rows{matched})" if sizes else "")
    yield from (f"  note: {note}" for note in layer.notes)
    yield from (f"  {_schema_line(change)}" for change in layer.schema_changes)
    if layer.status != "changed":
        return
    yield (
        f"  {layer.added:,} added, {layer.removed:,} removed, {layer.changed:,} changed, "
        f"{layer.unchanged:,} unchanged"
    )
    if layer.changed:
        columns = ", ".join(f"{name} {count:,}" for name, count in layer.columns_changed.items())
        yield (
            f"  geometry changed in {layer.geometry_changed:,}, attributes in {layer.attributes_changed:,}"
            + (f" ({columns})" if columns else "")
        )
    yield from (f"  {_feature_line(layer, feature)}" for feature in layer.features)
    if unlisted := layer.added + layer.removed + layer.changed - len(layer.features):
        yield f"  ... and {unlisted:,} more; --json and --gpkg list all"


def _schema_line(change: SchemaChange) -> str:
    subject = f"column {change.column}" if change.column else change.subject.replace("_", " ")
    if change.old is None:
        return f"{subject} added: {change.new}"
    if change.new is None:
        return f"{subject} removed: {change.old}"
    return f"{subject}: {change.old} -> {change.new}"


def _feature_line(layer: LayerDiff, feature: FeatureChange) -> str:
    name = f"{layer.id_column or layer.matched_by} {_value(feature.id)}"
    if feature.id is None or layer.old_ids.duplicated or layer.new_ids.duplicated:
        fid = feature.old_fid if feature.new_fid is None else feature.new_fid
        name = f"{name} (fid {fid})" if layer.id_column else f"row {fid}"
    parts = ["geometry"] * feature.geometry
    parts += [f"{column} {_value(old)} -> {_value(new)}" for column, (old, new) in feature.attributes.items()]
    return f"{_MARKS[feature.change]} {name}" + (f": {'; '.join(parts)}" if parts else "")


def _value(value: object) -> str:
    return "NULL" if value is None else printable(repr(value), 60)


def json_pieces(comparison: Comparison) -> Iterator[bytes]:
    """The `Diff` with every feature listed, as JSON, a piece at a time so that memory stays flat."""
    yield comparison.summary.model_dump_json(exclude={"layers"})[:-1].encode() + b',"layers":['
    for number, layer in enumerate(comparison.summary.layers):
        head = layer.model_dump_json(exclude={"features"})[:-1].encode()
        yield b"," * bool(number) + head + b',"features":['
        if layer.name in comparison.layers:
            for position, piece in enumerate(comparison.layers[layer.name].features_as_json()):
                yield b"," * bool(position) + piece
        yield b"]}"
    yield b"]}\n"
