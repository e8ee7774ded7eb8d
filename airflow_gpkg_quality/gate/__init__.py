"""The two halves of the gate, which Airflow runs as separate tasks: judge, then release."""
