"""Write the archive of what a release stores. Run it with that release, in an empty folder:

    python -m tests.released.write_store ARCHIVE.tar.xz

The folder's path goes into the archive, so choose one that says nothing of your machine.
"""

import json
import sys
import tarfile
from pathlib import Path

import shapely

from airflow_gpkg_quality import check, publish
from airflow_gpkg_quality.cli.main import main
from airflow_gpkg_quality.contract.loading import load_contract
from airflow_gpkg_quality.gate.rollback import roll_back
from airflow_gpkg_quality.plugins.receipt import write_receipt
from airflow_gpkg_quality.publication import Destination
from airflow_gpkg_quality.storage import locate
from tests.builder import build, square

CONTRACTS = {
    "parcels.yaml": """
name: parcels
version: 3
layers:
  parcels:
    crs: EPSG:27700
    id_column: id
    columns:
      id: {type: integer, required: true, unique: true}
""",
    "faulty.yaml": r"""
name: faulty
layers:
  parcels:
    id_column: id
    class: partition
    columns:
      area_m2: {range: [1, 500]}
      uprn: {required: true, pattern: '^\d+$'}
      use: {allowed: [house, shop]}
    geometry: {unique: true, precision: 3, extent: [450000, 200000, 450500, 200500]}
    references:
      use: {to: {layer: uses, column: code}}
    relations:
      dry: {avoids: lakes}
    sql:
      large: SELECT fid, area_m2 FROM parcels WHERE area_m2 > 900
  uses:
    columns:
      label: {required: true}
""",
    "every_key.yaml": r"""
name: every_key
version: 2
description: Each family of keys
steward: steward@example.org
other_layers: false
file: {conformance: {severity: warning}, sidecar: false}
drift: {against: median, window: 7, size: 80%}
classes:
  cadastre:
    based_on: partition
    tolerance_m: 0.05
    rules: {slivers: error}
    left_out:
      gaps: {reason: Roads are not parcels, date: 2026-03-01}
layers:
  parcels:
    crs: 27700
    geometry_type: [Polygon, MultiPolygon]
    feature_count: [10, null]
    cached_count: {severity: warning}
    id_column: id
    change_column: updated_at
    other_columns: false
    class: cadastre
    topology:
      overlaps: {where: level = 0, max_count: 3}
    columns:
      id: {type: integer, required: true, unique: true}
      uprn: {pattern: {value: '^\d{1,12}$', mostly: 99%, reason: Legacy references}}
      use: {allowed: [house, no, 007], present: false}
      area_m2: {range: [1, 5000000]}
      updated_at: {type: datetime, range: [null, now], fresh: 2 days}
    geometry: {extent: [400000, 100000, 600000, 300000], precision: 3, dimensions: XY, unique: true}
    sql:
      blank: {value: SELECT fid FROM parcels WHERE uprn = '', timeout_s: 120}
    drift:
      feature_count: {shrink: 2%, grow: any}
      identity: {value: 20%, moved_m: 1}
      violation_rate: {severity: error}
    expectations:
      - {type: expect_column_mean_to_be_between, kwargs: {column: area_m2, min_value: 100}}
    references:
      use: {to: {layer: uses, column: code}}
    relations:
      dry: {avoids: lakes, tolerance_m: 1}
    counts:
      flooded: {inside: lakes, expected: 0}
    attachments: {photo: true}
    waivers:
      - {rule: column.range, column: area_m2, id: 1017, value: 0.4, reason: Ransom strip}
  inspections: {required: false, drift: field_survey}
  roads: {class: network}
""",
}


def parcels(path, count):
    numbers = range(count)
    columns = {"id INTEGER": [1000 + n for n in numbers], "name TEXT": [f"Plot {n}" for n in numbers]}
    return build(path, count, columns=columns)


def faulty(path):
    x, y = 450_100, 200_000
    shapes = [
        square(0),
        square(0),
        shapely.box(x, y, x + 10, y + 10),
        shapely.box(x + 9, y, x + 20.00005, y + 10),
        shapely.Polygon([(x, y + 50), (x + 10, y + 60), (x + 10, y + 50), (x, y + 60)]),
        shapely.box(x, y + 100, x + 30, y + 130) - shapely.box(x + 10, y + 110, x + 20, y + 120),
        square(90),
        None,
    ]
    columns = {
        "id INTEGER": range(1, 9),
        "area_m2 REAL": [100, 100, 0.4, 100, 100, 1000, 100, 100],
        "uprn TEXT": ["1", "2", None, "x" * 300, "5", "6", "7", "8"],
        "use TEXT": ["house"] * 7 + ["barn"],
    }
    build(path, shapes, columns=columns)
    build(path, [shapely.box(x - 5, y - 5, x + 2, y + 2)], layer="lakes")
    labels = {"code TEXT": ["house", "shop"], "label TEXT": ["House", None]}
    return build(path, 2, layer="uses", geometry_type=None, columns=labels)


def write_store():
    for name, text in CONTRACTS.items():
        Path(name).write_text(text)
    for count, override in ((100, None), (101, None), (102, None), (40, None), (41, "A planned cut")):
        delivery = parcels(Path(f"parcels_{count}.gpkg"), count)
        report = publish(delivery, "out/parcels.gpkg", "parcels.yaml", override=override, history="history")
    roll_back(Destination("out/parcels.gpkg"), None, "The cut was wrong")
    Path("report.json").write_text(report.model_dump_json())
    Path("report.html").write_text("Published")
    write_receipt(locate("report.html"), "parcels", "monday", report)
    faulty(Path("faulty.gpkg"))
    main(["waive", "faulty.gpkg", "--contract", "faulty.yaml", "--reason", "Known", "-o", "waivers.yaml"])
    Path("waived.yaml").write_text("extends: faulty.yaml\nwaivers: waivers.yaml\n")
    judged = check("faulty.gpkg", "waived.yaml").results
    facts = {
        "hashes": {name: load_contract(name).sha256 for name in (*CONTRACTS, "waived.yaml")},
        "waived": {record.key: record.waived for record in judged if record.waived},
        "settings": {record.key: record.settings for record in judged if record.settings},
    }
    Path("facts.json").write_text(json.dumps(facts, indent=1))


if __name__ == "__main__":
    write_store()
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(".")
