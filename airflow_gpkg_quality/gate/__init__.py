"""The gate's three stages, which Airflow runs as separate tasks: `scan`, `decision` and `finish`."""
