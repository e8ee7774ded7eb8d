from airflow_gpkg_quality.gate.scan import examine as examine
