"""What our operators tell OpenLineage. It is imported only when Airflow's OpenLineage provider asks."""
