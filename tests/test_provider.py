"""What Airflow and a DAG file see, in a fresh process."""

import json
import os
import subprocess
import sys

PARSE = """
import json, sys
from airflow.providers_manager import ProvidersManager
from airflow.sdk import DAG

from airflow_gpkg_quality import operators, sensors, task_groups

for package in (operators, sensors, task_groups):
    for name in package.__all__:
        getattr(package, name)
with DAG("example"):
    task_groups.quality_gate(path="/in.gpkg", contract="no.yaml", destination="s3://c@b/o", approval=True)
import airflow_gpkg_quality.plugins.plugin

parsed = list(sys.modules)
import airflow_gpkg_quality.operators.gate_run

provider = ProvidersManager().providers["airflow-provider-gpkg-quality"].data
print(json.dumps({"parsed": parsed, "judged": list(sys.modules), "provider": provider}))
"""
HEAVY = {"numpy", "shapely", "geopandas", "pyogrio", "pyarrow", "pandas", "great_expectations"}


def test_the_provider_is_found_and_only_the_scan_loads_heavy_libraries(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    environment |= {"AIRFLOW_HOME": str(tmp_path), "AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run([sys.executable, "-c", PARSE], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert not {"airflow_gpkg_quality.contract", "airflow_gpkg_quality.results"} & set(found["parsed"])
    assert "airflow_gpkg_quality.plugins.routes" not in found["parsed"]
    assert not HEAVY & set(found["judged"])
    assert "airflow_gpkg_quality.operators.publish" in found["provider"]["operators"][0]["python-modules"]
