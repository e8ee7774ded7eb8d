"""Where `--json PATH` goes."""

import sys

from airflow_gpkg_quality.errors import UsageError
from airflow_gpkg_quality.storage import locate


def refuse_to_overwrite_data(target: str | None) -> None:
    """A slip such as `--json parcels.gpkg` must not cost anyone a GeoPackage or a contract."""
    if target and target.lower().endswith((".gpkg", ".yaml", ".yml", ".manifest.json", "-manifest.json")):
        raise UsageError(f"the output would overwrite data at {target}; give it a name of its own")


def write_json(text: str, target: str) -> None:
    refuse_to_overwrite_data(target)
    if target == "-":
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        locate(target).write_bytes(f"{text}\n".encode())
