"""The `gpkg-quality` command. It never imports Airflow."""
